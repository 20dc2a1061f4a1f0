title: OpenVINO
module: openvino
probe: openvino
smoke: onnx
sources:
  - index: openvino
