title: The quantization tools cannot be imported beside an onnx without float8
source: microsoft/onnxruntime#22640
build: build.py
command: python -m onnxruntime.quantization.preprocess --input model.onnx --output prepared.onnx
requires: [onnx==1.13.1, numpy==1.24.4]
failure: {kind: exception, log: "^AttributeError: FLOAT8E4M3FN"}
matrix:
  - sdk: onnxruntime
    python: "3.10"
    releases: [1.15.1, 1.16.0]
    passes: 1.15.1
    fails: 1.16.0
