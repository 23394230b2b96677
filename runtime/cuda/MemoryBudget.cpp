#include "runtime/cuda/MemoryBudget.h"

#include <algorithm>

namespace mlxcel::cuda {
namespace {

constexpr uint64_t MiB = 1 << 20;
/// For the code that cuBLASLt loads later, and for a desktop's next window.
constexpr uint64_t DiscreteReserve = 512 * MiB;
/// Windows moves memory off a GPU that is nearly full, with no error and at a great cost in speed.
constexpr uint64_t WslReserve = 1024 * MiB;
constexpr uint64_t LargestContext = 640 * MiB;

uint64_t less(uint64_t bytes, uint64_t taken) { return bytes - std::min(bytes, taken); }

} // namespace

uint64_t memoryBudget(const MemoryReadings &readings, std::optional<uint64_t> cap) {
  // An integrated GPU's driver counts the page cache as used, and running out there can freeze the
  // machine, so it goes by the kernel's figure with a wide margin.
  const uint64_t budget =
      readings.integrated
          ? less(readings.hostAvailable, std::max(1024 * MiB, readings.deviceTotal / 16))
          : less(readings.deviceFree, readings.isUnderWsl ? WslReserve : DiscreteReserve);
  if (!cap)
    return budget;
  // The driver does not say whose the used memory is. Our context is no larger than all of it, and
  // grows as code is loaded.
  const uint64_t context =
      std::min(less(readings.deviceTotal, readings.deviceFree), LargestContext) * 5 / 4;
  return std::min(budget, less(*cap, context));
}

} // namespace mlxcel::cuda
