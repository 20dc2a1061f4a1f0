title: Winograd convolutions take many times the memory
source: opencv/opencv#24134
build: build.py
model: model.onnx
failure:
  kind: memory
  growth_mib: 100  # the report names no figure; releases without the problem stay under 30
matrix:
  - sdk: opencv
    releases: ">=4.5.5,!=4.13.0.90"  # that wheel does not import without libxcb
    fails: ">=4.7,<5"
    passes: ["<4.7", ">=5"]
