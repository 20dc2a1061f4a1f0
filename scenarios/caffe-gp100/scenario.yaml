title: LeNet aborts during set-up on a GP100, and trains on a P6000
source: a public forum thread on Caffe
build: ../_models/lenet.py
script: train.sh
timeout: 300
# Every failed check in Caffe ends in the same banner, so the banner alone is not this failure.
failure:
  # As reported: the banner cuts an ordinary line short, and no cause shows.
  - kind: crash
    signal: SIGABRT
    log:
      - '\A(?![\s\S]*F\d{4} \d\d:)[\s\S]*?Creating Layer'  # and no fatal line anywhere
      - '^I\d{4} .*\*\*\* Check failure stack trace: \*\*\*'
  # With the line that the report probably lost.
  - kind: crash
    signal: SIGABRT
    log:
      - Creating Layer
      - 'Check failed: error == cudaSuccess .*(invalid device function|no kernel image is available)'
matrix:
  - name: gp100
    sdk: caffe
    releases: "1.0"
    device: {kind: cuda, model: GP100}
    fails: "1.0"

  - name: p6000
    role: control
    sdk: caffe
    releases: "1.0"
    device: {kind: cuda, compute_capability: "6.1"}

  - name: cpu
    role: control
    sdk: caffe
    releases: "1.0"

  - name: other-architecture
    role: analogue
    sdk: cuda
    releases: 12.9.86
    device: cuda
    build: relu_arrays.py
    model: relu.cu
    options: {architecture: other}
    failure: &no-kernel-image
      kind: exception
      phase: inference
      log: cudaErrorNoKernelImageForDevice|cudaErrorInvalidDeviceFunction
    fails: "12.9"

  - name: own-architecture
    role: control
    sdk: cuda
    releases: 12.9.86
    device: cuda
    build: relu_arrays.py
    model: relu.cu
    failure: *no-kernel-image
