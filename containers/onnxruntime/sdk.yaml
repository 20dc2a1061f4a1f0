title: ONNX Runtime
module: onnxruntime
probe: onnxruntime
smoke: onnx
unoptimised: {optimization: none}
sources:
  - index: onnxruntime
    devices: cpu
  # From 1.21 the extras bring the CUDA libraries that the wheel was built against.
  - index: onnxruntime-gpu
    devices: cuda
    releases: ">=1.21"
    requires: "onnxruntime-gpu[cuda,cudnn]"
  - index: onnxruntime-gpu
    devices: cuda
