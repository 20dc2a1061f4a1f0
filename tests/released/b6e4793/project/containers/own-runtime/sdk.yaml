module: onnxruntime
probe: onnxruntime
smoke: onnx
compiler: "12.4"
sources:
  - {index: onnxruntime-gpu, devices: cuda, nvidia_wheels: true}
  - {conda: onnxruntime, variant: cpu, channel_names: {onnxruntime: onnxruntime}}
