title: Resizing a constant rank-3 tensor crashes or gives wrong values
source: openvinotoolkit/openvino#30546
build: build.py
model: model.onnx
repeat: 3
failure:
  - kind: crash
    signal: SIGSEGV
  - kind: wrong-result
matrix:
  - sdk: openvino
    releases: ">=2023.0"
    # Earlier releases read out of bounds. What comes of that depends on the heap, and may be a pass.
    passes: ">=2025.2"
