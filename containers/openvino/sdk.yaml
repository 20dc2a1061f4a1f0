title: OpenVINO
module: openvino
probe: openvino
smoke: onnx
sources:
  - index: openvino
    releases: ">=2023"
  # Not 2021.2: its wheel misnames its .data folder, so uv leaves its libraries where they cannot be loaded.
  - index: openvino
    releases: ">=2021.3,<2023"
    requires: setuptools  # 2022.1 imports pkg_resources without asking for it
    libpython: true
