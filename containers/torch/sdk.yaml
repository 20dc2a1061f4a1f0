title: PyTorch
aliases: pytorch
module: torch
compiler: "12.4"
precompile: [torch._dynamo, torch._inductor.compile_fx, torch._inductor.codegen.cpp, torch.export]
probe: torch
suffixes: [.pt2, .pt, .pth, .ts, .jit, .torchscript]
must_hold:  # a checkpoint of weights has the same suffixes
  constants.pkl: [.pt, .pth, .ts, .jit, .torchscript]
snippet: snippet.py
smoke: {script: smoke.py}
smoke_for: {'\btorch\.compile\b|\.compile\(\)|^compile: true$': smoke_compile.py}
unoptimised: {compile: false, optimize: false}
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
switches:
  - setting: backend
    cause: what torch.compile does beyond its back end $value
    levels: [aot_eager, eager]
    into: torch.compile
    code: backend="$value", mode=None, options=None
    narrower:
      - setting: torch._inductor.config
        cause: inductor's $value
        names_from: ../_switches/inductor_options.py
        after: import
        code: |
          import torch._inductor.config
          torch._inductor.config.$value = False
  - setting: enable_flash_sdp
    cause: the flash attention kernels
    values: "False"
    after: import
    code: torch.backends.cuda.enable_flash_sdp($value)
    check: torch.backends.cuda.flash_sdp_enabled() == $value
  - setting: torch.backends.mkldnn.enabled
    cause: the kernels of oneDNN
    devices: cpu
    values: "False"
    after: import
    code: torch.backends.mkldnn.enabled = $value
    check: torch.backends.mkldnn.enabled == $value
  - setting: set_num_threads
    cause: more than one thread
    devices: cpu
    values: 1
    after: [import, torch.set_num_threads]
    code: torch.set_num_threads($value)
    check: torch.get_num_threads() == $value
  - setting: ATEN_CPU_CAPABILITY
    cause: the vectorised kernels above the level $value
    devices: cpu
    levels: [avx2, default]
    env: true
    ignored: ignoring invalid value for ATEN_CPU_CAPABILITY
  - setting: allow_tf32
    cause: TF32 arithmetic
    devices: cuda
    values: "False"
    after: [import, torch.set_float32_matmul_precision]
    code: |
      torch.backends.cuda.matmul.allow_tf32 = $value
      torch.backends.cudnn.allow_tf32 = $value
    check: not (torch.backends.cuda.matmul.allow_tf32 or torch.backends.cudnn.allow_tf32)
  - setting: NVIDIA_TF32_OVERRIDE  # which a script's own settings cannot undo
    cause: TF32 arithmetic
    devices: cuda
    values: 0
    env: true
  - setting: enable_cudnn_sdp
    cause: cuDNN's attention kernels
    devices: cuda
    values: "False"
    after: import
    code: torch.backends.cuda.enable_cudnn_sdp($value)
    check: torch.backends.cuda.cudnn_sdp_enabled() == $value
  - setting: enable_mem_efficient_sdp
    cause: the memory-efficient attention kernels
    devices: cuda
    values: "False"
    after: import
    code: torch.backends.cuda.enable_mem_efficient_sdp($value)
  - setting: torch.backends.cudnn.enabled
    cause: the kernels of cuDNN
    devices: cuda
    values: "False"
    after: import
    code: torch.backends.cudnn.enabled = $value
    check: torch.backends.cudnn.enabled == $value
companions:
  in_step: [torchvision, torchaudio, torchtext]
  built_on: '.*torch.*|lightning|transformers|tokenizers|huggingface-hub|accelerate|timm|xformers'
  reported: triton
bug_form:
  Describe the bug: [symptom, snippet, values, log, window, model, steps]
  Versions: [environment]
in_reports:
  names: '(?:py)?torch'
  prints:
    - 'packages[/\\]torch[/\\]|\b(?:c10|at)::|libtorch|aten/src|torch\.(?:cuda\.)?\w+Error'
    - 'TORCH_USE_CUDA_DSA|torch\._\w+\.exc\.|bug to PyTorch'
  form: '^\W{0,8}PyTorch [Vv]ersion\b.*: \d'
