title: Two float16 RMS norms that share constants fail to load
source: microsoft/onnxruntime#26717
build: build.py
model: model.onnx
tolerance: 0.02
failure:
  kind: exception
  log: Attempting to get index by a name which does not exist
matrix:
  - sdk: onnxruntime
    releases: ">=1.15"
    fails: ">=1.23,<1.28"
    passes: ["<1.23", ">=1.28"]
