// A stand-in CUDA runtime: a GPU of compute capability 7.5 that runs its threads one after another.
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include <cmath>
#include <cstring>

#define __global__
enum cudaError_t { cudaSuccess, cudaErrorIllegalAddress, cudaErrorNoKernelImageForDevice };
enum { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
static struct { int x; } threadIdx, blockIdx, blockDim;
static cudaError_t launch_error, fault;
static sigjmp_buf out_of_kernel;

static const char *cudaGetErrorName(cudaError_t error) {
  const char *names[] = {"cudaSuccess", "cudaErrorIllegalAddress", "cudaErrorNoKernelImageForDevice"};
  return names[error];
}
static const char *cudaGetErrorString(cudaError_t) { return "from the stand-in"; }
static cudaError_t cudaGetLastError() { return launch_error; }
static cudaError_t cudaDeviceSynchronize() { return fault; }

#ifdef H200
#include <fcntl.h>
#include <unistd.h>

#include <fstream>
#include <string>
const int MAJOR = 9;
static const char *sanitizer = getenv("STANDIN_FINDING");
static std::string state(const char *kind) { return std::string(H200 "/state/") + kind + std::to_string(getpid()); }

static void make_context() {
  static int file = open(state("context-").c_str(), O_RDWR | O_CREAT, 0644);
  long long bytes = 610 << 20;
  if (pwrite(file, &bytes, 8, 0) == 8 && !lockf(file, F_LOCK, 0)) usleep(50000);
}

static void report_fault() {
  std::ofstream xid(state("xid-") + "-31");
  if (sanitizer) std::ofstream(sanitizer) << std::ifstream(H200 "/logs/memcheck-label21.log").rdbuf();
}
#else
const int MAJOR = 7;
static const char *sanitizer;
static void make_context() {}
static void report_fault() {}
#endif

// Each buffer is followed by a gigabyte that may not be touched. Under the sanitizer, at once.
static cudaError_t cudaMalloc(float **buffer, size_t size) {
  *buffer = (float *)mmap(nullptr, size + (1 << 30), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(*buffer, size, PROT_READ | PROT_WRITE);
  if (sanitizer) *buffer += -size % 4096 / sizeof(float);
  make_context();
  return cudaSuccess;
}

static cudaError_t cudaMemcpy(void *to, const void *from, size_t size, int) {
  if (!fault) memcpy(to, from, size);
  return fault;
}

template <typename Kernel>
void launch(int blocks, int threads, Kernel kernel) {
  signal(SIGSEGV, [](int) { siglongjmp(out_of_kernel, 1); });
  if (BUILT_FOR / 10 != MAJOR) {
    launch_error = cudaErrorNoKernelImageForDevice;
  } else if (sigsetjmp(out_of_kernel, 1)) {
    fault = cudaErrorIllegalAddress;
    report_fault();
  } else {
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
      for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) kernel();
  }
}
