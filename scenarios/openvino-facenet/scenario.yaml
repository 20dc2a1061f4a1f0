title: The CPU plugin segfaults on a Facenet
source: a public forum thread on OpenVINO
build: ../_models/facenet.py
model: facenet.pb
inputs: inputs-nhwc.npz
expected: reference.npz
timeout: 300
failure:
  kind: crash
  signal: SIGSEGV
  # Without the frame, any segfault would do, such as that of a request used after its network is freed.
  frame: mkldnn_memory_get_data_handle
matrix:
  - name: r1
    sdk: openvino-2018
    releases: 2018.1.249
    fails: "2018.1"

  # These wheels cannot read a TensorFlow graph.
  - name: wheels
    role: control
    sdk: openvino
    releases: [2021.3.0, 2021.4.2, 2022.1.0, 2022.3.2]
    model: model.onnx
    inputs: inputs.npz

  - name: tensorflow
    role: control
    sdk: tensorflow
    releases: 1.13.1
    python: "3.6"
