"""Users' own networks, from PyTorch or ONNX."""
