title: Pad before AveragePool gives wrong border values through the C++ API
source: microsoft/onnxruntime#22177
build: build.py
compile: g++ -std=c++17 main.cpp -I$PREFIX/include/onnxruntime/core/session -lonnxruntime -o app
command: ./app
failure: {kind: wrong-result, log: wrong corner}
matrix:
  - sdk: conda:onnxruntime-cpp
    releases: [1.16.3, 1.20.1]
    passes: 1.16.3
    fails: 1.20.1
