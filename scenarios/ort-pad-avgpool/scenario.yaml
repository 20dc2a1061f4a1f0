title: Pad before AveragePool gives wrong border values
source: microsoft/onnxruntime#22177
build: build.py
model: model.onnx
tolerance: 1e-4
failure:
  kind: wrong-result
matrix:
  - sdk: onnxruntime
    releases: ">=1.15"
    fails: ">=1.19,<1.21"
    passes: ["<1.19", ">=1.21"]
