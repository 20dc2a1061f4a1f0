title: ReduceSum over a stacked axis gives wrong values
source: opencv/opencv#25456
build: build.py
model: model.onnx
failure:
  kind: wrong-result
matrix:
  - sdk: opencv
    releases: ">=4.5.5,!=4.13.0.90"  # that wheel does not import without libxcb
    fails: ">=4.8,<4.10"
    passes: ["<4.8", ">=4.10"]
