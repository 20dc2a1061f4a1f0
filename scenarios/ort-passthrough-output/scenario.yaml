title: An input that is also an output is overwritten by the next run
source: microsoft/onnxruntime#21922
build: build.py
script: run.py
failure:
  kind: wrong-result
  log: the first result changed
matrix:
  - sdk: onnxruntime
    releases: ">=1.15"
    fails: ">=1.19,<1.26"
    passes: ["<1.19", ">=1.26"]
