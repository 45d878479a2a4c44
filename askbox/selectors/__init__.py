"""Deciding what to ask next. Nothing here sees pixels, PyTorch or Label Studio."""
