title: LiteRT
aliases: tflite
module: ai_edge_litert
precompile: ai_edge_litert.interpreter
probe: litert
suffixes: [.tflite]
snippet: snippet.py
smoke: {build: smoke.py, model: model.tflite}
unoptimised: {kernels: reference}
sources:
  # These were built for numpy 1 without saying so.
  - index: ai-edge-litert
    devices: cpu
    releases: "<1.2"
    requires: numpy<2
  - index: ai-edge-litert
    devices: cpu
switches:
  - setting: experimental_op_resolver_type
    cause: the delegates and optimised kernels that $value leaves out
    levels: [BUILTIN_WITHOUT_DEFAULT_DELEGATES, BUILTIN_REF]
    into: ai_edge_litert.interpreter.Interpreter
    code: experimental_op_resolver_type=ai_edge_litert.interpreter.OpResolverType.$value
  - setting: num_threads
    cause: more than one thread
    values: 1
    into: ai_edge_litert.interpreter.Interpreter
    code: num_threads=$value
  - setting: experimental_preserve_all_tensors
    cause: XNNPACK or the reuse of memory between operators
    note: This also leaves out the default delegates. If BUILTIN_WITHOUT_DEFAULT_DELEGATES helps too, it is XNNPACK.
    values: "True"
    into: ai_edge_litert.interpreter.Interpreter
    code: experimental_preserve_all_tensors=$value
bug_form:  # TensorFlow's, since it took over the reports of TensorFlow Lite
  System information: [environment]
  Current behavior: [symptom, values, window]
  Standalone code to reproduce the issue: [snippet, model, steps]
  Relevant log output: [log]
in_reports:
  names: '(?:ai[-_]edge[-_])?litert|tflite[-_]runtime'
  prints: '(?:ai_edge_litert|tflite_runtime)[/\\]|\blitert(?:::|/)|kLiteRt'
  outranks: tensorflow  # in whose tree its sources lay
