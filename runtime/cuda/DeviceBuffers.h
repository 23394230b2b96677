#pragma once

#include "runtime/cuda/Handles.h"
#include "runtime/plan/Executor.h"

namespace mlxcel::cuda {

/// All that a plan's kernels address on the GPU. Graphs hold these addresses, so they never move.
class DeviceBuffers {
public:
  static uint64_t requiredBytes(const Plan &plan, Capacity capacity);

  /// `hostArena` is the device's address of the arena that is `onHost`, if there is one.
  DeviceBuffers(const Plan &plan, Capacity capacity, std::byte *hostArena, CUstream stream);

  std::byte *address(int buffer) const { return addresses[buffer]; }
  /// An `Error` unless the buffer holds all of the range.
  std::byte *checkedAddress(BufferRange range, uint64_t bytes) const;

  Row *rows() const { return reinterpret_cast<Row *>(rowTable.data()); }
  std::byte *scratch() const { return scratchMemory.data(); }
  kernels::u32 *counters() const { return reinterpret_cast<kernels::u32 *>(counterMemory.data()); }

private:
  const Plan &plan;
  Capacity capacity;
  std::vector<DeviceMemory> allocations;
  std::vector<std::byte *> addresses;
  DeviceMemory rowTable, scratchMemory, counterMemory;
};

} // namespace mlxcel::cuda
