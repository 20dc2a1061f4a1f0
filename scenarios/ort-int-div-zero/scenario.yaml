title: Integer division by zero kills the process
source: microsoft/onnxruntime#16998
build: build.py
model: model.onnx
accept: by zero  # there is no right value, so the fix is a clean error
failure:
  kind: crash
  signal: SIGFPE
matrix:
  - sdk: onnxruntime
    releases: ">=1.15"
    fails: "<1.25"
    passes: ">=1.25"
