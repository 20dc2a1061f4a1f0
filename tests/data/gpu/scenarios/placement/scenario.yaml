title: onnxruntime has no CUDA kernel for Det
build: build.py
matrix:
  - {sdk: onnxruntime, device: cuda, params: {last: [Relu, Identity]}}
