// A segmentation loss that, like Caffe's, uses each label as an index without checking it.
// In: each pixel's label, then a plane of probabilities per class. Out: each pixel's loss.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

const int CLASSES = 21, PIXELS = 500 * 500;
#ifndef IGNORE_LABEL
#define IGNORE_LABEL -1
#endif

__global__ void pixel_loss(const float *labels, const float *probabilities, float *losses) {
  int pixel = blockIdx.x * blockDim.x + threadIdx.x;
  if (pixel >= PIXELS) return;
  int label = labels[pixel];
  losses[pixel] = label == IGNORE_LABEL ? 0 : -logf(probabilities[label * PIXELS + pixel]);
}

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  fprintf(stderr, "%s: %s\n", cudaGetErrorName(error), cudaGetErrorString(error));
  exit(1);
}

int main() {
  std::vector<float> input((1 + CLASSES) * PIXELS), output(PIXELS);
  if (fread(input.data(), sizeof(float), input.size(), stdin) != input.size()) {
    fprintf(stderr, "the input is too short\n");
    return 2;
  }
  float *in, *out;
  check(cudaMalloc(&in, input.size() * sizeof(float)));
  check(cudaMalloc(&out, output.size() * sizeof(float)));
  check(cudaMemcpy(in, input.data(), input.size() * sizeof(float), cudaMemcpyHostToDevice));
  pixel_loss<<<(PIXELS + 255) / 256, 256>>>(in, in + PIXELS, out);
  check(cudaGetLastError());
  check(cudaMemcpy(output.data(), out, output.size() * sizeof(float), cudaMemcpyDeviceToHost));
  fwrite(output.data(), sizeof(float), output.size(), stdout);
}
