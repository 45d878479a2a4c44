"""Frozen features of an image: computing, caching and pooling them."""
