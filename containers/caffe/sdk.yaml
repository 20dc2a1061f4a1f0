title: Caffe
module: caffe
probe: caffe
suffixes: [.prototxt]
snippet: snippet.py
smoke: {script: smoke.py}
sources:
  # This build links OpenCV 4.2 without saying so, and cannot be installed together with it.
  - conda: caffe
    devices: cpu
    python: "3.6"
    requires: [caffe ==1.0 py36h3167481_210, opencv ==4.5.1]
    libraries: libopencv ==4.2.0 py36_2
  - dockerfile: Dockerfile
    base: bvlc/caffe:gpu
    releases: "1.0"
    devices: cuda
in_reports:
  names: '(?:py)?caffe'
  prints:
    - 'caffe::'
    - '\b(?:net|solver|layer_factory|syncedmem|math_functions|blob|caffe|\w+_layer)\.c(?:pp|u):\d+\]'
