title: Resizing a constant rank-3 tensor crashes
source: openvinotoolkit/openvino#30546
build: build.py
model: model.onnx
env:  # fill fresh and freed memory, so that a read out of bounds cannot find the right values there
  MALLOC_PERTURB_: 165
  GLIBC_TUNABLES: glibc.malloc.tcache_count=0
failure:
  kind: crash
  signal: SIGSEGV
matrix:
  - sdk: openvino
    releases: ">=2023.0"
    fails: "<2025.2"
    passes: ">=2025.2"
