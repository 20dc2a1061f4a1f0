title: InstanceNormalization does not compile for SSE4.1
source: openvinotoolkit/openvino#21573
build: build.py
model: model.onnx
env:
  ONEDNN_MAX_CPU_ISA: SSE41  # stands in for the reporter's CPU, which has no AVX
failure:
  kind: exception
  phase: compile
  log: label is too far
matrix:
  - sdk: openvino
    releases: ">=2023.0"
    # From 2026.4 compiling fails again, with "bad combination", which is another failure.
    fails: ">=2023.1,<2023.3"
    passes: ["<2023.1", ">=2023.3,<2026.4"]
