title: Training ends at step 0, with exit status 0, when the data pauses
source: a public forum thread on the NVIDIA Isaac SDK
script: train.py
params: {outage: 5, patience: 3}
timeout: 120
failure:
  kind: exception
  log: [Start training from step, Exiting due to training data stall]
matrix:
  - name: gpu
    sdk: tensorflow
    releases: 1.13.1
    python: "3.6"
    device: {kind: cuda, compute_capability: "7.5"}
    fails: "1.13"

  - name: cpu
    role: analogue
    sdk: tensorflow
    releases: [1.13.1, 1.15.5]
    python: "3.6"
    fails: ["1.13", "1.15"]

  # Fails too, but loudly, so the verdict is `different`. Hence no claim.
  - name: newer-python
    role: analogue
    sdk: tensorflow
    releases: 1.13.1
    python: "3.7"

  - name: short-outage
    role: control
    sdk: tensorflow
    releases: 1.13.1
    python: "3.6"
    params: {outage: 2, patience: 3}

  - name: cure
    role: control
    sdk: tensorflow
    releases: 1.13.1
    python: ["3.6", "3.7"]
    params: {outage: 5, patience: 30}
