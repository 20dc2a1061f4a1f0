title: TensorFlow
aliases: tf
module: tensorflow
probe: tensorflow
suffixes: [.pb]
snippet: snippet.py
smoke: {build: ../_smoke/graphdef/build.py, model: model.pb}
cuda_libraries: cuda_libraries.py
sources:
  - index: tensorflow
    devices: cpu
    releases: ">=1.13"
  # The extra of this one asks for TensorRT, which is not on the index, and which TensorFlow can do without.
  - index: tensorflow
    devices: cuda
    releases: "2.15.0"
    nvidia_wheels: true
    requires: "tensorflow[and-cuda]"
    exclude: [tensorrt, tensorrt-bindings, tensorrt-libs]
  - index: tensorflow
    devices: cuda
    releases: ">=2.15"
    nvidia_wheels: true
    requires: "tensorflow[and-cuda]"
  # conda-forge builds each cuDNN for several CUDAs, and only the build string tells them apart. Its
  # cudatoolkit has no ptxas, without which XLA cannot compile for the GPU.
  - index: tensorflow
    devices: cuda
    releases: ">=2.12"
    libraries: [cudatoolkit 11.8.*, cudnn ==8.9.7.29 hbc23b4c_*]
    nvidia_wheels: true
    requires: &ptxas nvidia-cuda-nvcc-cu11==11.8.89
  - index: tensorflow
    devices: cuda
    releases: ">=2.5"
    libraries: [cudatoolkit 11.2.*, cudnn ==8.1.0.77 h90431f1_*]
    nvidia_wheels: true
    requires: *ptxas
  - index: tensorflow
    devices: cuda
    releases: ">=2.4"
    libraries: [cudatoolkit 11.0.*, cudnn ==8.0.5.39 ha5ca753_*]
    nvidia_wheels: true
    requires: *ptxas
  - index: tensorflow
    devices: cuda
    releases: ">=2.1"
    libraries: [cudatoolkit 10.1.*, cudnn ==7.6.5.32 hc0a50b0_*]
  - index: tensorflow-gpu
    devices: cuda
    releases: ">=1.13,<2.1"
    libraries: [cudatoolkit 10.0.*, cudnn ==7.6.5.32 ha8d7eb6_*]
switches:
  - setting: TF_ENABLE_ONEDNN_OPTS
    cause: the kernels of oneDNN
    devices: cpu
    values: 0
    env: true
  - setting: disable_meta_optimizer
    cause: the graph optimisations of Grappler
    values: "True"
    after: import
    code: 'tensorflow.config.optimizer.set_experimental_options({"disable_meta_optimizer": $value})'
    narrower:
      - setting: set_experimental_options
        cause: Grappler's $value
        names: &passes
          - arithmetic_optimization
          - constant_folding
          - dependency_optimization
          - function_optimization
          - layout_optimizer
          - loop_optimization
          - remapping
          - shape_optimization
        after: import
        code: 'tensorflow.config.optimizer.set_experimental_options({"$value": False})'
  # A session that is given a config reads none of those options.
  - setting: rewrite_options.disable_meta_optimizer
    cause: the graph optimisations of Grappler
    values: "True"
    <<: &session
      before: tensorflow.compat.v1.Session
      defaults: {config: tensorflow.compat.v1.ConfigProto()}
    code: config.graph_options.rewrite_options.disable_meta_optimizer = $value
    narrower:
      - <<: *session
        setting: rewrite_options
        cause: Grappler's $value
        names: *passes
        code: config.graph_options.rewrite_options.$value = config.graph_options.rewrite_options.OFF
  - setting: TF_NUM_INTRAOP_THREADS
    cause: more than one thread
    devices: cpu
    values: 1
    env: true
  - <<: *session
    setting: intra_op_parallelism_threads
    cause: more than one thread
    devices: cpu
    values: 1
    code: config.intra_op_parallelism_threads = $value
  - setting: NVIDIA_TF32_OVERRIDE
    cause: TF32 arithmetic
    devices: cuda
    values: 0
    env: true
companions:
  in_step: [tensorflow-text, tf-keras]
  built_on: 'tensorflow-.*|tf-.*|keras.*'
bug_form:
  System information: [environment]
  Current behavior: [symptom, values, window]
  Standalone code to reproduce the issue: [snippet, model, steps]
  Relevant log output: [log]
in_reports:
  names: 'tensorflow(?:[-_][cg]pu)?|tf'
  prints:
    - 'tensorflow(?:[/\\.](?:python|core|compiler|stream_executor)|::)|Graph execution error'
    - 'root error\(s\)'
