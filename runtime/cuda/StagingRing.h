#pragma once

#include "runtime/cuda/Handles.h"

#include <span>

namespace mlxcel::cuda {

/// Copies to the device in stream order, through pinned memory. It waits only when it has gone all
/// the way round to bytes that are still in flight.
class StagingRing {
public:
  StagingRing();

  /// `bytes` may go once this returns.
  void upload(void *to, std::span<const std::byte> bytes, CUstream stream);

private:
  static constexpr size_t Segments = 4, SegmentBytes = 512 << 10;

  PinnedMemory memory{Segments * SegmentBytes};
  std::array<Owned<CUevent>, Segments> copied;
  size_t segment = 0, used = 0;
};

} // namespace mlxcel::cuda
