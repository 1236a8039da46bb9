"""Model serialization: the native format, importers for other libraries, and ONNX export."""
