title: A float16 Gemm on the CPU takes hundreds of times as long
source: microsoft/onnxruntime#32255
build: build.py
model: model.onnx
failure: {kind: slow, than: 1.28.0, ratio: 10, phase: inference}
matrix:
  - sdk: onnxruntime
    releases: ">=1.27"
    fails: "1.29"
    passes: ["<1.29", ">=1.30"]
