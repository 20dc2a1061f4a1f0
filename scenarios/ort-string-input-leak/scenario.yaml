title: Every run leaks its string inputs
source: microsoft/onnxruntime#22271
build: build.py
model: model.onnx
iterations: 1000
failure:
  kind: memory
  growth_mib: 50  # the leak is 100 MB over these iterations
matrix:
  - sdk: onnxruntime
    releases: ">=1.15"
    fails: "<1.21"
    passes: ">=1.21"
