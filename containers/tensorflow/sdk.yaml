title: TensorFlow
module: tensorflow
probe: tensorflow
smoke: {build: ../_smoke/graphdef/build.py, model: model.pb}
sources:
  - index: tensorflow
    devices: cpu
    releases: ">=1.13"
  # These wheels were built against CUDA 10.0, which few machines still have.
  - index: tensorflow-gpu
    devices: cuda
    releases: ">=1.13,<2.1"
    libraries: [cudatoolkit 10.0.*, cudnn 7.6.5.*]
  - index: tensorflow
    devices: cuda
    releases: ">=2.15"
    requires: "tensorflow[and-cuda]"
  # The rest use the machine's own CUDA libraries.
  - index: tensorflow
    devices: cuda
    releases: ">=2.1"
