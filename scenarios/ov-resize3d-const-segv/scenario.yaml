title: Resizing a constant rank-3 tensor crashes
source: openvinotoolkit/openvino#30546
build: build.py
model: model.onnx
failure:
  kind: crash
  signal: SIGSEGV
matrix:
  - sdk: openvino
    releases: ">=2023.0"
    # In 2024.3 the same out-of-bounds read may crash, give wrong values or pass, by the heap's layout.
    fails: "<2025.2,!=2024.3"
    passes: ">=2025.2"
