title: The XNNPACK delegate takes on a dense layer of rank 7, and then cannot prepare it
source: google/XNNPACK#11036
build: build.py
model: model.tflite
params: {rank: 7}
failure:
  kind: exception
  phase: load
  log: TfLiteXNNPackDelegate\) failed to prepare
matrix:
  - sdk: litert
    releases: [1.0.1, 1.4.0, 2.1.6, 2.4.1]
    fails: [1.0.1, 1.4.0, 2.1.6, 2.4.1]

  - name: no-delegate
    role: control
    sdk: litert
    releases: 2.1.6
    options: {kernels: builtin}

  - name: rank-6
    role: control
    sdk: litert
    releases: 2.1.6
    params: {rank: 6}
