"""Reading datasets, one module for each format."""
