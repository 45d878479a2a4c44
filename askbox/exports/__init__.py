"""Writing datasets, one module for each format."""
