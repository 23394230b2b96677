#pragma once

#include <cstdint>
#include <optional>

namespace mlxcel::cuda {

/// Taken once the context exists.
struct MemoryReadings {
  uint64_t deviceFree = 0, deviceTotal = 0; // From the driver.
  uint64_t hostAvailable = 0;               // Linux's MemAvailable.
  bool integrated = false;
  bool isUnderWsl = false;
};

/// What a plan may allocate. `cap` is for the whole process, its context included.
uint64_t memoryBudget(const MemoryReadings &readings, std::optional<uint64_t> cap);

} // namespace mlxcel::cuda
