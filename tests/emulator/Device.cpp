// The device, its context and its errors.
#include "tests/emulator/Emulator.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace mlxcel::emulator {
namespace {

constexpr Gpu Gpus[] = {{"Emulated RTX 4070 Ti", 89, 60, 1536, 100, 48, 12ULL << 30, false},
                        {"Emulated H100", 90, 132, 2048, 228, 50, 16ULL << 30, false},
                        {"Emulated GB10", 121, 48, 1536, 100, 24, 16ULL << 30, true}};

/// They are all alike, and have one context between them: each rank is a process of its own.
constexpr int GpuCount = 4;

std::atomic<int> contextUsers = 0;
thread_local bool contextIsCurrent = false;

std::mutex faultLock;
std::atomic<CUresult> faultStatus = CUDA_SUCCESS;
std::string faultDetail;

} // namespace

const Gpu *presentedGpu() {
  const char *chosen = std::getenv("MLXCEL_EMULATOR_ARCH");
  for (const Gpu &gpu : Gpus)
    if (!chosen || chosen == "sm_" + std::to_string(gpu.architecture))
      return &gpu;
  return nullptr;
}

CUresult contextStatus() {
  return contextIsCurrent && contextUsers ? faultStatus.load() : CUDA_ERROR_INVALID_CONTEXT;
}

void raiseFault(CUresult status, const std::string &detail) {
  const std::lock_guard lock(faultLock);
  if (faultStatus == CUDA_SUCCESS) {
    faultDetail = detail;
    faultStatus = status;
  }
}

} // namespace mlxcel::emulator

using namespace mlxcel::emulator;

CUresult cuInit(unsigned) { return presentedGpu() ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }

CUresult cuDriverGetVersion(int *version) {
  const char *chosen = std::getenv("MLXCEL_EMULATOR_DRIVER");
  *version = chosen ? std::stoi(chosen) : CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult status, const char **name) {
#define MLXCEL_NAME(code)                                                                          \
  case code:                                                                                       \
    *name = #code;                                                                                 \
    return CUDA_SUCCESS
  switch (status) {
    MLXCEL_NAME(CUDA_ERROR_INVALID_VALUE);
    MLXCEL_NAME(CUDA_ERROR_OUT_OF_MEMORY);
    MLXCEL_NAME(CUDA_ERROR_NO_DEVICE);
    MLXCEL_NAME(CUDA_ERROR_INVALID_CONTEXT);
    MLXCEL_NAME(CUDA_ERROR_NO_BINARY_FOR_GPU);
    MLXCEL_NAME(CUDA_ERROR_NOT_FOUND);
    MLXCEL_NAME(CUDA_ERROR_LAUNCH_FAILED);
    MLXCEL_NAME(CUDA_ERROR_NOT_SUPPORTED);
    MLXCEL_NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    MLXCEL_NAME(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    MLXCEL_NAME(CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  default:
    *name = nullptr;
    return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuGetErrorString(CUresult status, const char **text) {
  *text = status == faultStatus            ? faultDetail.c_str()
          : status == CUDA_ERROR_NO_DEVICE ? "MLXCEL_EMULATOR_ARCH must be sm_89, sm_90 or sm_121"
          : status == CUDA_ERROR_NO_BINARY_FOR_GPU
              ? "the emulator runs only the kernels that it compiled"
              : "the emulator refused the call";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  *count = GpuCount;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return ordinal < 0 || ordinal >= GpuCount ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice) {
  std::snprintf(name, size, "%s", presentedGpu()->name);
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) {
  *bytes = presentedGpu()->memoryBytes;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
  const Gpu &gpu = *presentedGpu();
  const std::pair<CUdevice_attribute, int> known[] = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu.architecture / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu.architecture % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu.multiprocessors},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, gpu.threads},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, gpu.sharedBytesPerBlock()},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, gpu.sharedKiB << 10},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, gpu.l2MiB << 20},
      {CU_DEVICE_ATTRIBUTE_INTEGRATED, gpu.integrated}};
  for (const auto &[which, figure] : known)
    if (which == attribute) {
      *value = figure;
      return CUDA_SUCCESS;
    }
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) {
  ++contextUsers;
  *context = reinterpret_cast<CUcontext>(&contextUsers);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) {
  if (--contextUsers == 0)
    faultStatus = CUDA_SUCCESS;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetLimit(CUlimit, size_t) { return contextStatus(); }

CUresult cuCtxGetDevice(CUdevice *device) {
  *device = 0;
  return contextStatus();
}

CUresult cuCtxSetCurrent(CUcontext context) {
  contextIsCurrent = context != nullptr;
  return CUDA_SUCCESS;
}
