// Stands in for libnvidia-ml.so.1 and libcuda.so.1, on the files that h200.py keeps in STATE.
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct { unsigned pid; unsigned long long bytes; unsigned instances[2]; } Process;

int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetHandleByIndex_v2(int index, void **gpu) { return index != 0; }
int nvmlDeviceGetHandleByUUID(const char *uuid, void **gpu) { return 0; }
int nvmlDeviceGetMemoryInfo(void *gpu, unsigned long long *memory) { return 3; }

int nvmlDeviceGetComputeRunningProcesses_v2(void *gpu, unsigned *count, Process *found) {
  DIR *state = opendir(STATE);
  *count = 0;
  for (struct dirent *entry; (entry = readdir(state));) {
    if (strncmp(entry->d_name, "context-", 8)) continue;
    int file = openat(dirfd(state), entry->d_name, O_RDONLY);
    struct flock lock = {.l_type = F_WRLCK};
    if (!fcntl(file, F_GETLK, &lock) && lock.l_type != F_UNLCK && read(file, &found[*count].bytes, 8) == 8)
      found[(*count)++].pid = lock.l_pid;
    close(file);
  }
  return closedir(state);
}

static int active;
static unsigned queued;  // microseconds of kernels
void launch(unsigned microseconds) { active = 1, queued += microseconds; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active) { return *is_active = active, 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return 0; }
int cuDevicePrimaryCtxRelease(int device) { return 0; }
int cuCtxPushCurrent_v2(void *context) { return 0; }
int cuCtxPopCurrent_v2(void **context) { return 0; }
int cuMemAlloc_v2(void **pointer, size_t size) { return !(*pointer = malloc(size)); }
int cuMemFree_v2(void *pointer) { return free(pointer), 0; }
int cuCtxSynchronize(void) { return usleep(queued), queued = 0; }
