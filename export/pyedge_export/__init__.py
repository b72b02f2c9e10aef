"""From a float graph to gated, quantised native, ONNX and TFLite files."""
