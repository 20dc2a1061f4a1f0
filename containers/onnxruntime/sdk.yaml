title: ONNX Runtime
module: onnxruntime
probe: onnxruntime
smoke: onnx
unoptimised: {optimization: none}
sources:
  - index: onnxruntime
    devices: cpu
  # From 1.21 the extras bring the CUDA libraries that the wheel was built against.
  - index: onnxruntime-gpu
    devices: cuda
    releases: ">=1.21"
    requires: "onnxruntime-gpu[cuda,cudnn]"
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
