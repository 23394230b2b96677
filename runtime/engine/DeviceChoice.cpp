#include "runtime/engine/DeviceChoice.h"

#include "runtime/cpu/CpuDevice.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"

#include <charconv>
#include <cstdlib>

namespace mlxcel::engine {

/// A machine with no trace of one needs no excuse, and nor does a user who has hidden them all.
static bool expectsGpu(const CudaDevices &gpus) {
  const char *visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible && (!*visible || *visible == '-'))
    return false;
  std::error_code unreadable;
  return gpus.hasDriver || std::filesystem::exists("/dev/nvidiactl", unreadable);
}

std::unique_ptr<Device> openDevice(std::string_view name, int threads,
                                   std::optional<uint64_t> gpuMemory) {
  if (name == "auto") {
    const CudaDevices gpus = listCudaDevices();
    if (!gpus.found.empty())
      return openCudaDevice(gpus.found[0].ordinal, gpuMemory, threads);
    if (expectsGpu(gpus))
      note("note: using the CPU, since no GPU can be used: {}", gpus.whyNone);
    return openCpuDevice(threads);
  }
  if (name == "cpu")
    return openCpuDevice(threads);
  return openCudaDevice(gpuNamed(name), gpuMemory, threads);
}

int gpuNamed(std::string_view name) {
  if (name == "cpu")
    fail("only GPUs run a model together: the CPU has --threads");
  if (name == "auto" || name == "cuda")
    return 0;
  if (constexpr std::string_view Prefix = "cuda:"; name.starts_with(Prefix)) {
    int ordinal = -1;
    const char *last = name.data() + name.size();
    if (std::from_chars(name.data() + Prefix.size(), last, ordinal).ptr == last && ordinal >= 0)
      return ordinal;
  }
  fail("unknown device '{}': expected auto, cpu, cuda or cuda:N", printable(name));
}

uint64_t plannableBytes(const Device &device) {
  const uint64_t available = device.availableBytes();
  return available - available / 64;
}

} // namespace mlxcel::engine
