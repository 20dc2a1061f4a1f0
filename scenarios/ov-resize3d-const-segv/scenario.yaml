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
    fails: "<2025.2"
    passes: ">=2025.2"
