"""ONNX models as the reducer sees them, and the passes that shrink them."""
