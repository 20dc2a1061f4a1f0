// A stand-in for the part of the 2018 C++ API that bridge.cpp uses. It is not the vendor's header.
// The "IR" is the input's size and then the output's values, as text.
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

extern "C" __attribute__((noinline)) inline void mkldnn_memory_get_data_handle(volatile int *memory) { *memory = 0; }

namespace InferenceEngine {
enum class TargetDevice { eCPU };
enum class Precision { FP32 };
struct IExtension {};
template <typename T> std::shared_ptr<T> make_so_pointer(const std::string &) { return nullptr; }

struct Blob {
  using Ptr = std::shared_ptr<Blob>;
  std::vector<float> values;
  size_t size() { return values.size(); }
  Blob &buffer() { return *this; }
  template <typename T> T as() { return values.data(); }
  void setInputPrecision(Precision) {}
};
using Blobs = std::map<std::string, Blob::Ptr>;

struct CNNNetwork {
  Blob::Ptr in = std::make_shared<Blob>(), out = std::make_shared<Blob>();
  Blobs getInputsInfo() { return {{"in", in}}; }
  Blobs getOutputsInfo() { return {{"out", out}}; }
};

struct CNNNetReader {
  CNNNetwork network;
  void ReadNetwork(const std::string &path) {
    std::ifstream file(path);
    size_t size;
    file >> size;
    network.in->values.resize(size);
    network.out->values.assign(std::istream_iterator<float>(file), {});
  }
  void ReadWeights(const std::string &) {}
  CNNNetwork getNetwork() { return network; }
};

struct InferRequest {
  CNNNetwork network;
  Blob::Ptr GetBlob(const std::string &name) { return name == "in" ? network.in : network.out; }
  void Infer() {
    if (getenv("STANDIN_CRASH")) std::thread([] { mkldnn_memory_get_data_handle(nullptr); }).join();
  }
};

struct ExecutableNetwork {
  CNNNetwork network;
  InferRequest CreateInferRequest() { return {network}; }
};

struct InferencePlugin {
  void AddExtension(std::shared_ptr<IExtension>) {}
  ExecutableNetwork LoadNetwork(CNNNetwork network, std::map<std::string, std::string>) { return {network}; }
};

struct PluginDispatcher {
  explicit PluginDispatcher(std::vector<std::string>) {}
  InferencePlugin getSuitablePlugin(TargetDevice) { return {}; }
};
}  // namespace InferenceEngine
