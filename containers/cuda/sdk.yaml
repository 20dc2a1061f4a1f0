title: CUDA
probe: cuda
suffixes: [.cu]
smoke: {model: smoke.cu}  # only compiled, so that it also serves rows without a GPU
sources:
  - toolkit: installed
    devices: [cuda, cpu]
  - conda: cuda-nvcc
    devices: [cuda, cpu]
    python: "3.11"
