title: ScatterND with repeated indices loses updates on two threads
source: microsoft/onnxruntime#23396
build: build.py
model: model.onnx
threads: 2
iterations: 2000  # a race, so it needs many chances
failure:
  kind: wrong-result
matrix:
  - sdk: onnxruntime
    releases: ">=1.15"
    fails: ">=1.15"
