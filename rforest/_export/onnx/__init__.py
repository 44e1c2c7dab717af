"""Forests as ONNX graphs. Only the modules in here need the `onnx` package."""
