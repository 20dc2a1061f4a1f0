title: ReduceMean over constant weights crashes at load
source: opencv/opencv#25917
build: build.py
model: model.onnx
failure:
  kind: crash
  signal: SIGSEGV
matrix:
  - sdk: opencv
    releases: ">=4.5.5,!=4.13.0.90"  # that wheel does not import without libxcb
    # Before 4.8 the importer rejects the model with an exception, which is another failure.
    fails: ">=4.8,<5"
    passes: ">=5"
