title: OpenVINO
module: openvino
probe: openvino
suffixes: [.onnx, .xml, .pb, .tflite]
snippet: snippet.py
smoke: onnx
sources:
  - index: openvino
    releases: ">=2023"
  # Not 2021.2: its wheel misnames its .data folder, so uv leaves its libraries where they cannot be loaded.
  - index: openvino
    releases: ">=2021.3,<2023"
    requires: setuptools  # 2022.1 imports pkg_resources without asking for it
    libpython: true
switches:
  - &compile
    setting: INFERENCE_PRECISION_HINT
    cause: computing in 16 bits
    values: f32
    before: [openvino.Core.compile_model, openvino.runtime.Core.compile_model]
    defaults: {config: "{}"}
    result: compiled
    code: config["INFERENCE_PRECISION_HINT"] = "$value"
    # AUTO takes this and the number of threads, but cannot be asked for them.
    check: >-
      "INFERENCE_PRECISION_HINT" not in compiled.get_property("SUPPORTED_PROPERTIES")
      or compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name() == "$value"
  - <<: *compile
    setting: EXECUTION_MODE_HINT
    cause: the trade of accuracy for speed
    values: ACCURACY
    code: config["EXECUTION_MODE_HINT"] = "$value"
    check: null
  - <<: *compile
    setting: DYNAMIC_QUANTIZATION_GROUP_SIZE
    cause: the quantisation of activations at run time
    values: 0
    code: config["DYNAMIC_QUANTIZATION_GROUP_SIZE"] = "$value"
    check: null
  - <<: *compile
    setting: INFERENCE_NUM_THREADS
    cause: more than one thread
    devices: cpu
    values: 1
    code: config["INFERENCE_NUM_THREADS"] = "$value"
    check: >-
      "INFERENCE_NUM_THREADS" not in compiled.get_property("SUPPORTED_PROPERTIES")
      or compiled.get_property("INFERENCE_NUM_THREADS") == $value
  - <<: *compile
    setting: SNIPPETS_MODE
    cause: the kernels that Snippets generates for fused subgraphs
    devices: cpu
    values: DISABLE
    code: config["SNIPPETS_MODE"] = "$value"
    check: null
  - <<: *compile
    setting: CPU_RUNTIME_CACHE_CAPACITY
    cause: the cache of kernels for dynamic shapes
    devices: cpu
    values: 0
    code: config["CPU_RUNTIME_CACHE_CAPACITY"] = "$value"
    check: null
  - setting: ONEDNN_MAX_CPU_ISA
    cause: the kernels of one instruction set
    note: The variable only sets a ceiling, so raising it is no help on a CPU that lacks the instructions.
    devices: cpu
    values: [AVX512_CORE, AVX2, SSE41]
    env: true
bug_form:
  OpenVINO version, operating system and device: [environment]
  Model used: [model]
  Issue description: [symptom, values, window]
  Step-by-step reproduction: [snippet, steps]
  Relevant log output: [log]
in_reports:
  names: 'openvino(?:[-_]dev|_toolkit_[a-z]+\d*| runtime| toolkit)?|computer_vision_sdk'
  prints:
    - '\bov::|InferenceEngine::|inference_engine|MKLDNNPlugin|libopenvino|[/\\]openvino[/\\]'
    - '(?:from|at) src[/\\](?:inference|plugins|core|frontends)|\[ GENERAL_ERROR \]'
  outranks: opencv  # a build of OpenCV may hold it
