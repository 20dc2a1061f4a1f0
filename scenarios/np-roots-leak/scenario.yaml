title: roots leaks memory in every call
source: numpy/numpy#30547
script: run.py
watch: 3
failure:
  kind: memory
  leak_mib: 15
matrix:
  - sdk: numpy
    releases: [2.3.5, 2.4.0, 2.4.1]
    fails: 2.4.0
    passes: [2.3.5, 2.4.1]
