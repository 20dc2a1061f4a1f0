title: Trees that split on sets of categories take a hundred times as long to load
source: microsoft/onnxruntime#27391
build: build.py
model: model.onnx
failure: {kind: slow, than: 1.20.1, ratio: 10, phase: load}
matrix:
  - sdk: onnxruntime
    releases: ">=1.19"
    fails: ">=1.21,<1.24.3"
    passes: ["<1.21", ">=1.24.3"]
