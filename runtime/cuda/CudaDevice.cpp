#include "runtime/cuda/CudaDevice.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/cuda/Arithmetic.h"
#include "runtime/cuda/Bandwidth.h"
#include "runtime/cuda/Blas.h"
#include "runtime/cuda/CudaExecutor.h"
#include "runtime/cuda/Group.h"
#include "runtime/cuda/MemoryBudget.h"
#include "runtime/cuda/Releases.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"
#include "runtime/support/Memory.h"

namespace mlxcel {
namespace cuda {
namespace {

int driverRelease() {
  int version = 0;
  driver().cuDriverGetVersion(&version);
  return version / 1000;
}

/// At least one, or an `Error`.
int countDevices() {
  driver().cuInit(0);
  int count = 0;
  if (driverRelease() < OldestRelease)
    fail("the NVIDIA driver supports CUDA {}, but {} or later is needed: update the driver",
         driverRelease(), OldestRelease);
  driver().cuDeviceGetCount(&count);
  if (!count)
    fail("the NVIDIA driver reports no GPU");
  return count;
}

CUdevice deviceAt(int ordinal) {
  CUdevice device = 0;
  driver().cuDeviceGet(&device, ordinal);
  return device;
}

CudaDeviceInfo describe(int ordinal) {
  const CUdevice device = deviceAt(ordinal);
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    driver().cuDeviceGetAttribute(&value, which, device);
    return value;
  };
  Target target =
      namedTarget(fmt::format("sm_{}{}", attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                              attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)));
  target.multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  target.threadsPerMultiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  target.sharedBytesPerBlock = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  target.sharedBytesPerMultiprocessor =
      attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  target.l2Bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  target.sharesHostMemory = attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED);

  char name[256] = {};
  size_t totalBytes = 0;
  driver().cuDeviceGetName(name, sizeof name - 1, device);
  driver().cuDeviceTotalMem(&totalBytes, device);
  return {ordinal, name, target, totalBytes};
}

class CudaDevice final : public Device {
public:
  CudaDevice(int ordinal, std::optional<uint64_t> memoryCap, int hostThreads)
      : info(describe(ordinal)), memoryCap(memoryCap), hostThreads(hostThreads),
        context(deviceAt(ordinal)) {}

  Target target() const override { return info.target; }

  std::string description() const override {
    return fmt::format("{} ({})", info.name, info.target.isa);
  }

  uint64_t availableBytes() const override {
    context.enter();
    size_t free = 0, total = 0;
    driver().cuMemGetInfo(&free, &total);
    return memoryBudget(
        {free, total, availableMemory(), info.target.sharesHostMemory, Context::isUnderWsl},
        memoryCap);
  }

  uint64_t requiredBytes(const Plan &plan, Capacity capacity) const override {
    return executorBytes(plan, capacity);
  }

  double measureReadBytesPerSecond() override {
    context.enter();
    return measureReadBandwidth(info.target, availableBytes());
  }

  double measureFloatProductsPerSecond() override {
    context.enter();
    return measureProductRate(context, availableBytes());
  }

  std::map<std::string, uint64_t> driverCalls() const override { return driver().callCounts(); }

  std::string newGroupName() override { return Group::newName(); }

  void joinGroup(const std::string &name, int rank, int ranks) override {
    group.emplace(context, name, rank, ranks);
  }

  std::unique_ptr<Executor> load(const Plan &plan, std::span<const Checkpoint *const> checkpoints,
                                 Capacity capacity) override {
    if (plan.ranks() > 1 && !group)
      fail("the plan is for one of {} ranks: run it with --tensor-parallel", plan.ranks());
    const uint64_t required = requiredBytes(plan, capacity), available = availableBytes();
    if (required > available)
      fail("the model needs {} of GPU memory at a context of {}, but {} has {} available{}",
           humanBytes(required), capacity.context, info.name, humanBytes(available),
           memoryCap ? " within the limit of " + humanBytes(*memoryCap) : "");
    auto executor = makeExecutor(context, plan, checkpoints, capacity, hostThreads,
                                 plan.ranks() > 1 ? &*group : nullptr);
    // The GPU's copy is in the same memory, and its driver cannot take the page cache's share back.
    if (info.target.sharesHostMemory)
      for (const Checkpoint *checkpoint : checkpoints)
        checkpoint->dropFromPageCache();
    return executor;
  }

private:
  const CudaDeviceInfo info;
  const std::optional<uint64_t> memoryCap;
  const int hostThreads;
  const Context context;
  std::optional<Group> group;
};

} // namespace
} // namespace cuda

CudaDevices listCudaDevices() {
  CudaDevices devices;
  const auto attempt = [&](const auto &step) {
    try {
      step();
    } catch (const Error &error) {
      devices.whyNone = error.what();
    }
  };
  int count = 0;
  attempt([&] {
    cuda::driver();
    devices.hasDriver = true;
    const int found = cuda::countDevices();
    // A machine with an earlier driver may never have been set up for CUDA, and runs on its CPU.
    if (cuda::driverRelease() < CUDA_VERSION / 1000)
      cuda::Blas::requireInstalled();
    count = found;
  });
  for (int ordinal = 0; ordinal < count; ++ordinal)
    attempt([&] { devices.found.push_back(cuda::describe(ordinal)); });
  if (!devices.found.empty())
    devices.whyNone.clear();
  return devices;
}

std::unique_ptr<Device> openCudaDevice(int ordinal, std::optional<uint64_t> memoryCap,
                                       int hostThreads) {
  const int count = cuda::countDevices();
  if (ordinal < 0 || ordinal >= count)
    fail("there is no GPU cuda:{}: the last one is cuda:{}", ordinal, count - 1);
  cuda::Blas::requireInstalled(); // Now, and not after a compile or at the first long prompt.
  return std::make_unique<cuda::CudaDevice>(ordinal, memoryCap, hostThreads);
}

void claimCudaContexts() { cuda::Context::areOursAlone = true; }

std::vector<CudaLibrary> cudaLibraries() {
  const auto probe = [](const char *name, std::string (*describe)()) -> CudaLibrary {
    try {
      return {name, true, describe()};
    } catch (const Error &error) {
      return {name, false, error.what()};
    }
  };
  return {probe("driver", cuda::describeDriver), probe("NVRTC", cuda::describeNvrtc),
          probe("cuBLASLt", cuda::describeCublas), probe("CUPTI", cuda::describeCupti)};
}

} // namespace mlxcel
