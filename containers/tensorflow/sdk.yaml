title: TensorFlow
module: tensorflow
probe: tensorflow
smoke: {build: ../_smoke/graphdef/build.py, model: model.pb}
sources:
  - index: tensorflow
    devices: cpu
    releases: ">=1.13"
  # These wheels were built against CUDA 10.0, which few machines still have.
  - index: tensorflow-gpu
    devices: cuda
    releases: ">=1.13,<2.1"
    libraries: [cudatoolkit 10.0.*, cudnn 7.6.5.*]
  - index: tensorflow
    devices: cuda
    releases: ">=2.15"
    requires: "tensorflow[and-cuda]"
  # The rest use the machine's own CUDA libraries.
  - index: tensorflow
    devices: cuda
    releases: ">=2.1"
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
