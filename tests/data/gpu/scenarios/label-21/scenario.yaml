title: The FCN-16s kernel reads one element too far, and exits with 0
build: build.py
model: ../caffe-fcn16s-cuda77/loss.cu
options: {flags: -lineinfo}
failure: {kind: invalid-access, log: pixel_loss}
matrix:
  - {sdk: cuda, device: cuda, params: {label: [20, 21]}}
