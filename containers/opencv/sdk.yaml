title: OpenCV DNN
aliases: cv2
module: cv2
probe: opencv
suffixes: [.onnx, .prototxt, .pb, .tflite]
snippet: snippet.py
smoke: onnx
unoptimised: {fusion: false}
sources:
  - index: opencv-python-headless
    devices: cpu
switches:
  - &net
    setting: enableFusion
    cause: the fusion of layers
    values: "False"
    after:
      - cv2.dnn.readNet
      - cv2.dnn.readNetFromONNX
      - cv2.dnn.readNetFromCaffe
      - cv2.dnn.readNetFromDarknet
      - cv2.dnn.readNetFromTensorflow
      - cv2.dnn.readNetFromTFLite
      - cv2.dnn.readNetFromTorch
    result: net
    code: net.enableFusion($value)
    check: not net.empty()  # the engine of OpenCV 5 drops the model instead
  - <<: *net
    setting: enableWinograd
    cause: Winograd convolutions
    code: net.enableWinograd($value)
  - setting: setNumThreads
    cause: more than one thread
    values: 1
    after: [import, cv2.setNumThreads]
    code: cv2.setNumThreads($value)
    check: cv2.getNumThreads() == $value
  - setting: setUseOptimized
    cause: the kernels that are optimised for this CPU
    values: "False"
    after: [import, cv2.setUseOptimized]
    code: cv2.setUseOptimized($value)
    check: cv2.useOptimized() == $value
  - setting: OPENCV_CPU_DISABLE
    cause: the kernels for $value
    levels: ["AVX512-SKX", "AVX512-SKX,AVX2", "AVX512-SKX,AVX2,AVX"]
    env: true
    ignored: Trying to disable unknown CPU feature
  - setting: OPENCV_DNN_DISABLE_MEMORY_OPTIMIZATIONS
    cause: the reuse of memory between layers
    values: 1
    env: true
  - setting: OPENCV_IPP
    cause: Intel IPP
    values: disabled
    env: true
bug_form:
  System Information: [environment]
  Detailed description: [symptom, values, log, window]
  Steps to reproduce: [snippet, model, steps]
in_reports:
  names: 'opencv(?:[-_]contrib)?(?:[-_]python)?(?:[-_]headless)?|cv2'
  prints: 'cv2\.error|OpenCV\(\d|OpenCV Error|\bcv::|libopencv'
