title: A spatial ReduceMean is wrong on two threads
source: opencv/opencv#24044
build: build.py
model: model.onnx
# It takes two threads, the default, but is no race, so it needs no second core to itself.
failure:
  kind: wrong-result
matrix:
  - sdk: opencv
    releases: ">=4.5.5,!=4.13.0.90"  # that wheel does not import without libxcb
    fails: "4.8"
    passes: ["<4.8", ">=4.9"]
