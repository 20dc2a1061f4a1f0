// Of the nine values around a corner, five are padded zeros and four are ones.
#include <onnxruntime_cxx_api.h>

#include <array>
#include <cmath>
#include <iostream>

int main() {
    Ort::Env env;
    env.DisableTelemetryEvents();
    Ort::Session session(env, "model.onnx", Ort::SessionOptions());
    std::array<float, 192> ones;
    ones.fill(1);
    const int64_t shape[] = {1, 3, 8, 8};
    const auto cpu = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
    const auto input = Ort::Value::CreateTensor(cpu, ones.data(), ones.size(), shape, 4);
    const char *from = "x", *to = "y";
    const auto outputs = session.Run(Ort::RunOptions(), &from, &input, 1, &to, 1);
    const float corner = *outputs.front().GetTensorData<float>();
    if (std::abs(corner - 4.0f / 9) > 1e-4f) {
        std::cerr << "wrong corner: " << corner << "\n";
        return 1;
    }
}
