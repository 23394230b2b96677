#include "runtime/cpu/CpuDevice.h"

#include "runtime/cpu/CpuExecutor.h"
#include "runtime/cpu/Probes.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"
#include "runtime/support/Memory.h"

#include <algorithm>

#include <unistd.h>

namespace mlxcel {
namespace {

class CpuDevice final : public Device {
public:
  CpuDevice(cpu::Machine machine, int threads)
      : machine(std::move(machine)), pool(threads, this->machine.coresToPin(threads)) {}

  Target target() const override { return own; }

  std::string description() const override {
    return fmt::format("CPU, {} thread{} ({})", pool.threads(), pool.threads() == 1 ? "" : "s",
                       own.isa);
  }

  uint64_t availableBytes() const override {
    const uint64_t available = machine.withinMemoryLimit(availableMemory());
    return available - std::min<uint64_t>(available / 16, 1 << 30);
  }

  /// Caches take memory only as they fill. All count, as running out later would end in a kill.
  uint64_t requiredBytes(const Plan &plan, Capacity capacity) const override {
    uint64_t bytes = plan.scratchBytes;
    for (const Buffer &buffer : plan.buffers)
      bytes += buffer.totalBytes(capacity);
    return bytes;
  }

  double measureReadBytesPerSecond() override {
    // A server's last cache has hundreds of megabytes, and would serve much of a smaller buffer.
    const auto wanted = uint64_t(std::max(16 * sysconf(_SC_LEVEL3_CACHE_SIZE), 1L << 30));
    return cpu::measureReadBytesPerSecond(pool, std::min(availableBytes() / 4, wanted));
  }

  double measureFloatProductsPerSecond() override {
    return cpu::measureFloatProductsPerSecond(pool, own.isa);
  }

  std::map<std::string, uint64_t> driverCalls() const override { return {}; }

  std::unique_ptr<Executor> load(const Plan &plan, std::span<const Checkpoint *const> checkpoints,
                                 Capacity capacity) override {
    if (plan.target.isCuda())
      fail("a plan for {} cannot run on the CPU", plan.target.name);
    const uint64_t required = requiredBytes(plan, capacity), available = availableBytes();
    if (required > available)
      fail("the model needs {} of memory at a context of {}{}, and {} is available",
           humanBytes(required), capacity.context,
           capacity.slots > 1 ? fmt::format(" for {} sequences", capacity.slots) : "",
           humanBytes(available));
    return std::make_unique<cpu::CpuExecutor>(plan, checkpoints, capacity, pool);
  }

private:
  Target own = cpuTarget();
  cpu::Machine machine;
  cpu::ThreadPool pool;
};

} // namespace

std::unique_ptr<Device> openCpuDevice(int threads) {
  const cpu::Machine machine;
  return std::make_unique<CpuDevice>(machine, threads ? threads : machine.defaultThreads());
}

} // namespace mlxcel
