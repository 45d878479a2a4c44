"""A small convolutional detector, fine-tuned on the project's own pixels."""
