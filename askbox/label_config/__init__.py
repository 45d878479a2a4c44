"""Labeling configs, and Label Studio's tasks read as answers. No HTTP here."""
