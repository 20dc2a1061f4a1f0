title: Fusing Conv with Add overwrites a tensor that a later node reads
source: opencv/opencv#23351
build: build.py
model: model.onnx
failure:
  kind: wrong-result
matrix:
  - sdk: opencv
    releases: ">=4.5.5,!=4.13.0.90"  # that wheel does not import without libxcb
    fails: "4.7"
    passes: ["<4.7", ">=4.8"]
