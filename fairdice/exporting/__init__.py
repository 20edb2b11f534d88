"""A saved policy as an ONNX model."""
