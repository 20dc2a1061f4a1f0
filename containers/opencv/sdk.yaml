title: OpenCV DNN
module: cv2
probe: opencv
smoke: onnx
sources:
  - index: opencv-python-headless
    devices: cpu
