// NVIDIA GPUs. The driver is loaded at run time, so all of this links and answers without one.
#pragma once

#include "runtime/plan/Executor.h"

#include <optional>

namespace mlxcel {

struct CudaDeviceInfo {
  int ordinal = 0;
  std::string name;
  Target target;
  uint64_t totalBytes = 0;
};

struct CudaDevices {
  std::vector<CudaDeviceInfo> found;
  std::string whyNone; // "libcuda.so.1 was not found: is the NVIDIA driver installed?"
  bool hasDriver = false;
};

/// The GPUs from sm_80 on. It makes no context and never fails.
CudaDevices listCudaDevices();

/// `memoryCap` bounds all that the process takes of the GPU. `hostThreads` run the experts that a
/// plan keeps on the CPU; 0 is one for each core. An `Error` says why there is no such GPU.
std::unique_ptr<Device> openCudaDevice(int ordinal = 0, std::optional<uint64_t> memoryCap = {},
                                       int hostThreads = 0);

/// Says that nothing else in this process runs CUDA kernels. GPUs that are opened from then on keep
/// less memory for threads' stacks, which another program's recursive kernels might overflow.
void claimCudaContexts();

struct CudaLibrary {
  std::string name; // "driver", "NVRTC", "cuBLASLt" or "CUPTI"
  bool found = false;
  std::string detail; // Its version and path, or why it did not load.
};

/// Loads each library, which is slow.
std::vector<CudaLibrary> cudaLibraries();

} // namespace mlxcel
