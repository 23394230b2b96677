#pragma once

#include "runtime/cuda/Library.h"

#include <cuda.h>

#include <map>

namespace mlxcel::cuda {

template <>
[[noreturn]] void failCall(const char *function, CUresult status);

struct Driver {
  Library library{WantedLibrary{{"libcuda.so.1"}, "is the NVIDIA driver installed?"}};

  MLXCEL_SYMBOL(cuInit);
  MLXCEL_SYMBOL(cuDriverGetVersion);
  MLXCEL_SYMBOL(cuGetErrorName);
  MLXCEL_SYMBOL(cuGetErrorString);

  MLXCEL_SYMBOL(cuDeviceGetCount);
  MLXCEL_SYMBOL(cuDeviceGet);
  MLXCEL_SYMBOL(cuDeviceGetName);
  MLXCEL_SYMBOL(cuDeviceGetAttribute);
  MLXCEL_SYMBOL(cuDeviceTotalMem);
  MLXCEL_SYMBOL(cuDevicePrimaryCtxRetain);
  MLXCEL_SYMBOL(cuDevicePrimaryCtxRelease);
  MLXCEL_SYMBOL(cuCtxSetCurrent);
  MLXCEL_SYMBOL(cuCtxSetLimit);
  MLXCEL_SYMBOL(cuCtxGetDevice);

  MLXCEL_SYMBOL(cuMemGetInfo);
  MLXCEL_SYMBOL(cuMemAlloc);
  MLXCEL_SYMBOL(cuMemFree);
  MLXCEL_SYMBOL(cuMemGetAllocationGranularity);
  MLXCEL_SYMBOL(cuMemAddressReserve);
  MLXCEL_SYMBOL(cuMemAddressFree);
  MLXCEL_SYMBOL(cuMemCreate);
  MLXCEL_SYMBOL(cuMemRelease);
  MLXCEL_SYMBOL(cuMemMap);
  MLXCEL_SYMBOL(cuMemUnmap);
  MLXCEL_SYMBOL(cuMemSetAccess);
  MLXCEL_SYMBOL(cuMemHostAlloc);
  MLXCEL_SYMBOL(cuMemHostGetDevicePointer);
  MLXCEL_SYMBOL(cuMemFreeHost);
  MLXCEL_SYMBOL(cuMemHostRegister);
  MLXCEL_SYMBOL(cuMemHostUnregister);
  MLXCEL_SYMBOL(cuMemcpyHtoDAsync);
  MLXCEL_SYMBOL(cuMemcpyDtoHAsync);
  MLXCEL_SYMBOL(cuMemcpyDtoDAsync);
  MLXCEL_SYMBOL(cuMemsetD8Async);

  MLXCEL_SYMBOL(cuStreamCreate);
  MLXCEL_SYMBOL(cuStreamDestroy);
  MLXCEL_SYMBOL(cuStreamQuery);
  MLXCEL_SYMBOL(cuStreamSynchronize);
  MLXCEL_SYMBOL(cuStreamWaitEvent);
  MLXCEL_SYMBOL(cuEventCreate);
  MLXCEL_SYMBOL(cuEventDestroy);
  MLXCEL_SYMBOL(cuEventRecord);
  MLXCEL_SYMBOL(cuEventSynchronize);
  MLXCEL_SYMBOL(cuEventQuery);

  MLXCEL_SYMBOL(cuModuleLoadData);
  MLXCEL_SYMBOL(cuModuleUnload);
  MLXCEL_SYMBOL(cuModuleGetFunction);
  MLXCEL_SYMBOL(cuFuncSetAttribute);
  MLXCEL_SYMBOL(cuLaunchKernelEx);
  MLXCEL_SYMBOL(cuLaunchHostFunc);

  MLXCEL_SYMBOL(cuStreamBeginCapture);
  MLXCEL_SYMBOL(cuStreamEndCapture);
  MLXCEL_SYMBOL(cuGraphInstantiate);
  MLXCEL_SYMBOL(cuGraphUpload);
  MLXCEL_SYMBOL(cuGraphLaunch);
  MLXCEL_SYMBOL(cuGraphExecDestroy);
  MLXCEL_SYMBOL(cuGraphDestroy);

  // What a symbol's own count cannot tell.
  mutable std::atomic<uint64_t> capturedKernels = 0, launchesAhead = 0, polledWaits = 0;

  /// By the names of `generate --profile`.
  std::map<std::string, uint64_t> callCounts() const;
};

/// Loads it on first use.
const Driver &driver();

} // namespace mlxcel::cuda
