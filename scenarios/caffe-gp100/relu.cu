// Any kernel will do: what fails is the launch, if the binary has no code for this GPU.
#include <cstdio>
#include <cstdlib>

const int COUNT = 256;

__global__ void relu(float *values) { values[threadIdx.x] = fmaxf(values[threadIdx.x], 0); }

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  fprintf(stderr, "%s: %s\n", cudaGetErrorName(error), cudaGetErrorString(error));
  exit(1);
}

int main() {
  float values[COUNT], *on_gpu;
  if (fread(values, sizeof values, 1, stdin) != 1) {
    fprintf(stderr, "the input is too short\n");
    return 2;
  }
  check(cudaMalloc(&on_gpu, sizeof values));
  check(cudaMemcpy(on_gpu, values, sizeof values, cudaMemcpyHostToDevice));
  relu<<<1, COUNT>>>(on_gpu);
  check(cudaGetLastError());
  check(cudaMemcpy(values, on_gpu, sizeof values, cudaMemcpyDeviceToHost));
  fwrite(values, sizeof values, 1, stdout);
}
