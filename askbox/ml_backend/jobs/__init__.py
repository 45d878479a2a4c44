"""The heavy work, which the backend does itself or hands to workers through Redis."""
