title: Illegal memory access when FCN-16s starts to train
source: a public forum thread on Caffe
build: ../_models/fcn16s.py
script: train.py
timeout: 300
failure:
  kind: crash
  signal: SIGABRT
  # The error's number was 77, and is 700 from CUDA 10.1.
  log: 'Check failed: error == cudaSuccess \(\d+ vs\. 0\)\s+an illegal memory access'
matrix:
  - name: gpu
    sdk: caffe
    releases: "1.0"
    device: cuda
    fails: "1.0"

  - name: gpu-ignored
    role: control
    sdk: caffe
    releases: "1.0"
    device: cuda
    params: {ignore_label: true}

  - name: cpu
    role: analogue
    sdk: caffe
    releases: "1.0"
    params: {size: 64, thinner: 8}
    # Keeps every buffer in the heap, so that the stray read meets no other mapping by chance.
    env: &one-heap {MALLOC_MMAP_MAX_: 0}
    repeat: 3
    failure: &segfault
      kind: crash
      signal: SIGSEGV
      frame: SoftmaxWithLossLayer::Forward_cpu
    fails: "1.0"

  - name: cpu-ignored
    role: control
    sdk: caffe
    releases: "1.0"
    params: {size: 64, thinner: 8, ignore_label: true}
    env: *one-heap
    failure: *segfault

  - name: kernel
    role: analogue
    sdk: cuda
    releases: 12.9.86
    device: cuda
    build: loss_arrays.py
    model: loss.cu
    failure: &illegal-address
      kind: exception
      phase: inference
      log: cudaErrorIllegalAddress
    fails: "12.9"

  - name: kernel-ignored
    role: control
    sdk: cuda
    releases: 12.9.86
    device: cuda
    build: loss_arrays.py
    model: loss.cu
    options: {flags: [-DIGNORE_LABEL=255]}
    failure: *illegal-address
