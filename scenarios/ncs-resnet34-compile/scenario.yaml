title: mvNCCompile runs out of memory on a ResNet-34
source: a public forum thread on the Movidius Neural Compute Stick
build: ../_models/resnet.py
params: {depth: 34}
model: deploy.prototxt
weights: weights.caffemodel
iterations: 0
timeout: 600
failure:
  kind: exception
  phase: compile
  log: 'Controllers/Tensor\.py", line [^"]*MemoryError'  # the last frame, then the error
matrix:
  # It compiled on some earlier release. The report does not say which, so none is claimed.
  - name: resnet34
    sdk: ncsdk
    releases: ">=2.04,<=2.10"
    fails: "2.08"

  - name: resnet18
    role: control
    sdk: ncsdk
    releases: "2.08"
    params: {depth: 18}

  - name: myriad
    role: control
    sdk: openvino-myriad
    releases: [2021.3.0, 2021.4.2]
    params: {depth: [18, 34]}
    model: model.onnx
    weights: null
