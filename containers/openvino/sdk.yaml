title: OpenVINO
module: openvino
probe: openvino
smoke: onnx
sources:
  - index: openvino
    releases: ">=2023"
  - index: openvino
    releases: "<2023"
    requires: setuptools  # 2022.1 imports pkg_resources without asking for it
    libpython: true
