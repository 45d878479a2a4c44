"""Running the product's loop against a simulated annotator."""
