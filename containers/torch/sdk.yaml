title: PyTorch
module: torch
compiler: "12.4"
precompile: [torch._dynamo, torch._inductor.compile_fx, torch._inductor.codegen.cpp, torch.export]
smoke: {script: smoke.py}
sources:
  # The default wheels bring gigabytes of CUDA, so a CPU row takes only those that are labelled +cpu.
  - index: torch
    variant: cpu
    devices: cpu
    requires: setuptools
    exclude: &cuda [triton, cuda-*, nvidia-cu*, nvidia-nccl*, nvidia-nv*]
  - conda: pytorch
    variant: cpu
    devices: cpu
    releases: "<2.3"
    requires: setuptools <76  # torch.compile imports pkg_resources, which later ones lack
    exclude: *cuda
    # The wheels of these link the wheel of torch, and do not load with this build.
    channel_names: &linked
      torch: pytorch
      numpy: numpy
      torchvision: torchvision
      torchaudio: torchaudio
      torchtext: torchtext
      torch-cluster: pytorch_cluster
      torch-scatter: pytorch_scatter
      torch-sparse: pytorch_sparse
  - conda: pytorch
    variant: cpu
    devices: cpu
    requires: setuptools
    exclude: *cuda
    channel_names: *linked
  - index: torch
    devices: cuda
    requires: setuptools
