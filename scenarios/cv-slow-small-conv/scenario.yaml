title: 3x3 convolutions with many channels on a small map take twice as long or more
build: build.py
model: model.onnx
failure: {kind: slow, than: 4.6.0.66, ratio: 1.5, phase: inference}
matrix:
  # 4.8 wins part of the time back. How much depends on the CPU, so nothing is claimed of it.
  - sdk: opencv
    releases: ">=4.5.5,!=4.13.0.90"  # that wheel does not import without libxcb
    fails: "4.7"
    passes: ["<4.7", ">=5"]
