title: LiteRT
module: ai_edge_litert
precompile: ai_edge_litert.interpreter
probe: litert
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
