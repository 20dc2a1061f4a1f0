title: The stick hangs on the second inference of a ResNet-10 SSD
source: a public forum thread on the Movidius Neural Compute Stick
build: ../_models/resnet10_ssd.py
model: deploy.prototxt
weights: weights.caffemodel
iterations: 3
timeout: 120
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

  # The fix took a graph recompiled by 2.08. Is it in the compiler, in the runtime, or in both?
  - name: mixed
    sdk: ncsdk
    device: ncs
    releases: ["2.05", "2.08"]
    compiled_with: ["2.05", "2.08"]

  - name: opencv
    role: control
    sdk: opencv
    releases: [4.7.0.72, 4.8.1.78, 4.10.0.84]
    model: checked.prototxt
    expected: reference.npz
