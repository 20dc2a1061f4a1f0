title: Transpose, Cast and MatMul on a dynamic shape crash at load
source: microsoft/onnxruntime#28392
build: build.py
model: model.onnx
tolerance: 0.01
failure:
  kind: crash
  signal: SIGSEGV
  phase: load
matrix:
  - sdk: onnxruntime
    releases: ">=1.15"
    fails: ">=1.19"
    passes: "<1.19"
