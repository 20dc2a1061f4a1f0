title: matmul with order="F" leaves its result unwritten
source: numpy/numpy#29164
script: run.py
failure:
  kind: wrong-result
  than: 2.2.6
  part: "stdout:moved"
matrix:
  - sdk: numpy
    releases: [2.2.6, 2.3.0, 2.3.1]
    fails: 2.3.0
    passes: [2.2.6, 2.3.1]
