#include <cstdio>

__global__ void nothing() {}

int main() {
  nothing<<<1, 1>>>();
  puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
