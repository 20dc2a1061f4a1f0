title: Load time doubles with each level of nested If
source: microsoft/onnxruntime#29617
build: build.py
model: model.onnx
timeout: 8
failure:
  kind: hang
  phase: load
matrix:
  - sdk: onnxruntime
    releases: ">=1.15"
    fails: "<1.29"
    passes: ">=1.29"
