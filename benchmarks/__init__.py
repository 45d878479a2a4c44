import askbox  # noqa: F401  # before PyTorch, whose threads it sets up
