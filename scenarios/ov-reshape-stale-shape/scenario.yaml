title: Reshape keeps the shape of an earlier inference
source: openvinotoolkit/openvino#21051
build: build.py
model: model.onnx
failure:
  kind: wrong-result
  phase: inference 6
matrix:
  - sdk: openvino
    releases: ">=2023.0"
    fails: "<2023.3"
    passes: ">=2023.3"
