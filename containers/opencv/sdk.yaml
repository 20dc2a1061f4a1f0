title: OpenCV DNN
module: cv2
probe: opencv
smoke: onnx
unoptimised: {fusion: false}
sources:
  - index: opencv-python-headless
    devices: cpu
