"""A two-stage detector trained on frozen features. It knows nothing of Label Studio."""
