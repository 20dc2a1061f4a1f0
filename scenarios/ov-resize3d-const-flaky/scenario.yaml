title: Resizing a constant rank-3 tensor crashes or gives wrong values
source: openvinotoolkit/openvino#30546
build: build.py
model: model.onnx
repeat: 3
env:  # fill fresh and freed memory, so that a read out of bounds cannot find the right values there
  MALLOC_PERTURB_: 165
  GLIBC_TUNABLES: glibc.malloc.tcache_count=0
failure:
  - kind: crash
    signal: SIGSEGV
  - kind: wrong-result
matrix:
  - sdk: openvino
    releases: ">=2023.0"
    # Earlier releases read out of bounds. What comes of that depends on the heap, and may be a pass.
    passes: ">=2025.2"
