title: ONNX Runtime
aliases: ort
module: onnxruntime
probe: onnxruntime
suffixes: [.onnx, .ort]
snippet: snippet.py
smoke: onnx
cuda_libraries: cuda_libraries.py
unoptimised: {optimization: none}
sources:
  - index: onnxruntime
    devices: cpu
  # The extras of this one name packages that are only placeholders.
  - index: onnxruntime-gpu
    devices: cuda
    releases: "1.27.0"
    nvidia_wheels: true
    requires:
      - nvidia-cuda-runtime~=13.0
      - nvidia-cuda-nvrtc~=13.0
      - nvidia-cublas~=13.0
      - nvidia-cufft~=12.0
      - nvidia-curand~=10.0
      - nvidia-cudnn-cu13~=9.0
  # From 1.21 the extras bring the CUDA libraries that the wheel was built against.
  - index: onnxruntime-gpu
    devices: cuda
    releases: ">=1.21"
    nvidia_wheels: true
    requires: "onnxruntime-gpu[cuda,cudnn]"
  - index: onnxruntime-gpu
    devices: cuda
    releases: ">=1.19"
    nvidia_wheels: true
    requires:
      - nvidia-cuda-runtime-cu12~=12.0
      - nvidia-cuda-nvrtc-cu12~=12.0
      - nvidia-cublas-cu12~=12.0
      - nvidia-cufft-cu12~=11.0
      - nvidia-curand-cu12~=10.0
      - nvidia-cudnn-cu12~=9.0
  # conda-forge builds each cuDNN for several CUDAs, and only the build string tells them apart.
  - index: onnxruntime-gpu
    devices: cuda
    releases: ">=1.15"
    libraries: [cudatoolkit 11.8.*, cudnn ==8.9.7.29 hbc23b4c_*]
  - index: onnxruntime-gpu
    devices: cuda
    releases: ">=1.7"
    libraries: [cudatoolkit 11.6.*, cudnn ==8.4.1.50 hed8a83a_*]
  - index: onnxruntime-gpu
    devices: cuda
switches:
  - setting: graph_optimization_level
    cause: the graph optimisations that $value leaves out
    levels: [ORT_ENABLE_EXTENDED, ORT_ENABLE_BASIC, ORT_DISABLE_ALL]
    <<: &session
      before: onnxruntime.InferenceSession
      defaults: {sess_options: onnxruntime.SessionOptions()}
    code: sess_options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.$value
    narrower:
      - setting: disabled_optimizers
        cause: the graph optimiser $value
        names_from: ../_switches/onnxruntime_optimizers.py
        into: onnxruntime.InferenceSession
        code: disabled_optimizers=$list
        # An old release takes any keyword, and ignores it.
        check: '"disabled_optimizers" in onnxruntime.InferenceSession.__init__.__code__.co_consts'
  - <<: *session
    setting: intra_op_num_threads
    cause: more than one thread
    values: 1
    code: sess_options.intra_op_num_threads = $value
  - <<: *session
    setting: execution_mode
    cause: nodes that run in parallel
    values: ORT_SEQUENTIAL
    code: sess_options.execution_mode = onnxruntime.ExecutionMode.$value
  - <<: *session
    setting: enable_mem_reuse
    cause: the reuse of memory between nodes
    values: "False"
    code: sess_options.enable_mem_reuse = $value
  - <<: *session
    setting: enable_mem_pattern
    cause: the planning of memory from an earlier run
    values: "False"
    code: sess_options.enable_mem_pattern = $value
  - <<: *session
    setting: enable_cpu_mem_arena
    cause: the CPU's memory arena
    values: "False"
    code: sess_options.enable_cpu_mem_arena = $value
  - <<: *session
    setting: session.disable_prepacking
    cause: the prepacking of weights
    values: 1
    code: sess_options.add_session_config_entry("session.disable_prepacking", "$value")
  - <<: *session
    setting: use_deterministic_compute
    cause: kernels that are not deterministic
    devices: cuda
    values: "True"
    code: sess_options.use_deterministic_compute = $value
  - setting: NVIDIA_TF32_OVERRIDE
    cause: TF32 arithmetic
    devices: cuda
    values: 0
    env: true
bug_form:
  Describe the issue: [symptom, values, log, window]
  To reproduce: [snippet, model, steps]
  System information: [environment]
in_reports:
  names: 'onnx ?runtime(?:[-_]gpu)?|ort'
  prints: 'ONNXRuntimeError|onnxruntime(?:::|[/\\.]capi|[/\\]core)|:onnxruntime:|Non-zero status code|Ort::'
