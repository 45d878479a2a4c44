"""The small networks that are trained on frozen features."""
