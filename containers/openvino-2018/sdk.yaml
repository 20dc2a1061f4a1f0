title: OpenVINO 2018 R1
probe: openvino_2018
suffixes: [.pb, .prototxt]
smoke: {build: ../_smoke/graphdef/build.py, model: model.pb}
sources:
  - dockerfile: Dockerfile
    base: ubuntu:16.04
    archive: l_openvino_toolkit_p_{release}.tgz
    releases: 2018.1.249
    devices: cpu
