"""Shipped models: one ONNX file and its card, which run without PyTorch."""
