// The Inference Engine's C++ API as C functions for the probe: one network, one input, one output.
// A function that can fail returns null, or the error's text.
#include <algorithm>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include <inference_engine.hpp>

using namespace InferenceEngine;

namespace {
// Never freed: a request that outlives its network or plugin crashes in a way of its own.
InferRequest *request;
std::string input_name, output_name, error;

template <typename Work>
const char *guarded(Work work) {
  try {
    work();
    return nullptr;
  } catch (const std::exception &thrown) {
    error = thrown.what();
    return error.c_str();
  }
}
}  // namespace

extern "C" const char *bridge_load(const char *xml, const char *weights, const char *extension) {
  return guarded([&] {
    auto *plugin = new InferencePlugin(
        PluginDispatcher(std::vector<std::string>{""}).getSuitablePlugin(TargetDevice::eCPU));
    if (*extension) plugin->AddExtension(make_so_pointer<IExtension>(extension));
    auto *reader = new CNNNetReader;
    reader->ReadNetwork(xml);
    reader->ReadWeights(weights);
    CNNNetwork network = reader->getNetwork();
    auto inputs = network.getInputsInfo();
    auto outputs = network.getOutputsInfo();
    if (inputs.size() != 1 || outputs.size() != 1) throw std::runtime_error("not one input and one output");
    input_name = inputs.begin()->first;
    output_name = outputs.begin()->first;
    inputs.begin()->second->setInputPrecision(Precision::FP32);
    auto *executable = new ExecutableNetwork(plugin->LoadNetwork(network, {}));
    request = new InferRequest(executable->CreateInferRequest());
  });
}

extern "C" const char *bridge_infer(const float *input, size_t count, const float **output, size_t *size) {
  return guarded([&] {
    Blob::Ptr in = request->GetBlob(input_name);
    if (in->size() != count) throw std::runtime_error("the input is not of the network's size");
    std::copy(input, input + count, in->buffer().as<float *>());
    request->Infer();
    Blob::Ptr out = request->GetBlob(output_name);
    *output = out->buffer().as<float *>();
    *size = out->size();
  });
}
