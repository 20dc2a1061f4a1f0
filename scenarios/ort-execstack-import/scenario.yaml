# These wheels ask for an executable stack, which glibc 2.41 no longer grants to a library loaded later.
title: onnxruntime 1.15 and 1.16 cannot be imported on Debian 13
script: run.py
failure:
  kind: exception
  phase: import  # here a failed import is the subject, not a broken environment
  log: cannot enable executable stack as shared object requires
matrix:
  - sdk: onnxruntime
    releases: [1.15.1, 1.16.3, 1.18.1]
    images: debian:13
    fails: "<1.17"
    passes: ">=1.18"
  - sdk: onnxruntime
    role: control
    releases: [1.15.1, 1.16.3, 1.18.1]
    images: debian:12
