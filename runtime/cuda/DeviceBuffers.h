#pragma once

#include "runtime/cuda/GrowingMemory.h"
#include "runtime/plan/Executor.h"
#include "runtime/plan/StepTables.h"

namespace mlxcel::cuda {

/// All that a plan's kernels address on the GPU. Graphs hold these addresses, so they never move.
class DeviceBuffers {
public:
  static uint64_t requiredBytes(const Plan &plan, Capacity capacity);

  /// `onHost` gives the device's address of a buffer in the host's memory, or null.
  DeviceBuffers(const Plan &plan, Capacity capacity,
                const std::function<std::byte *(int buffer)> &onHost, CUstream stream);

  std::byte *address(int buffer) const { return addresses[buffer]; }
  /// An `Error` unless the buffer holds all of the range.
  std::byte *checkedAddress(BufferRange range, uint64_t bytes) const;

  bool commit(int buffer, uint64_t bytes) { return growing.at(buffer).commit(bytes); }

  std::byte *step() const { return stepMemory.data(); }
  std::byte *roundBoard() const { return roundMemory.data(); }
  std::byte *scratch() const { return scratchMemory.data(); }
  kernels::u32 *counters() const { return reinterpret_cast<kernels::u32 *>(counterMemory.data()); }

private:
  const Plan &plan;
  Capacity capacity;
  std::vector<DeviceMemory> allocations;
  std::map<int, GrowingMemory> growing; // By buffer.
  std::vector<std::byte *> addresses;
  DeviceMemory stepMemory, scratchMemory, counterMemory;
  DeviceMemory roundMemory{sizeof(kernels::RoundBoard)};
};

} // namespace mlxcel::cuda
