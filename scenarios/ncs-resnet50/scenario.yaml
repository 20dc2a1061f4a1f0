title: The stick hangs on the second inference of a ResNet-50
source: a public forum thread on the Movidius Neural Compute Stick
build: ../_models/resnet.py
params: {depth: 50}
model: deploy.prototxt
weights: weights.caffemodel
iterations: 3
timeout: 300
failure:
  kind: hang
  phase: inference 2
  log:
    - trigger end
    - trigger start
    - dispatcherEventReceive\(\) Read failed
matrix:
  - name: stick
    sdk: ncsdk
    device: ncs
    releases: ">=2.04,<=2.10"
    fails: "2.05"
    passes: ">=2.08"

  - name: mixed
    sdk: ncsdk
    device: ncs
    releases: ["2.05", "2.08"]
    compiled_with: ["2.05", "2.08"]

  - name: opencv
    role: control
    sdk: opencv
    releases: [4.7.0.72, 4.8.1.78]
    expected: reference.npz

  - name: myriad
    role: control
    sdk: openvino-myriad
    releases: 2021.4.2
    model: model.onnx
    weights: null
    iterations: 0
