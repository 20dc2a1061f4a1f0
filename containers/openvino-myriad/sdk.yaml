title: OpenVINO's Myriad compiler
module: openvino
probe: myriad
suffixes: [.onnx, .xml]
smoke: {model: smoke.xml}  # only compiled
sources:
  # The plugin links libusb even where it only compiles.
  - index: openvino
    releases: ">=2021.3,<2022"  # later wheels leave the plugin out
    devices: cpu
    libraries: [libusb ==1.0.27 h520f47e_100, libudev1 ==252]
    libpython: true
bug_form:
  OpenVINO version, operating system and device: [environment]
  Model used: [model]
  Issue description: [symptom, values, window]
  Step-by-step reproduction: [snippet, steps]
  Relevant log output: [log]
