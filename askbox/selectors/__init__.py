"""Deciding what to ask next. NumPy only: nothing here sees an image or Label Studio."""
