#pragma once

#include "runtime/cuda/Handles.h"

#include <vector>

namespace mlxcel::cuda {

/// Addresses that never move, with memory behind only as many of them as were asked for. So a
/// captured graph goes on working while its cache grows.
class GrowingMemory {
public:
  /// What `bytes` take at most, since memory comes in large pages.
  static uint64_t takenBy(uint64_t bytes);

  explicit GrowingMemory(uint64_t mostBytes);
  ~GrowingMemory();
  GrowingMemory(const GrowingMemory &) = delete;
  GrowingMemory &operator=(const GrowingMemory &) = delete;

  /// Not for the host to read.
  std::byte *data() const { return reinterpret_cast<std::byte *>(start); }
  uint64_t committed() const { return ends.empty() ? 0 : ends.back(); }
  /// False if the GPU has no more memory.
  bool commit(uint64_t bytes);

private:
  CUmemAllocationProp properties{};
  size_t granule = 0, reserved = 0;
  CUdeviceptr start = 0;
  std::vector<uint64_t> ends; // Of each mapping.
};

} // namespace mlxcel::cuda
