#include "runtime/cuda/StagingRing.h"

#include <algorithm>
#include <cstring>

namespace mlxcel::cuda {

StagingRing::StagingRing() { std::ranges::generate(copied, makeEvent); }

void StagingRing::upload(void *to, std::span<const std::byte> bytes, CUstream stream) {
  for (size_t done = 0; done < bytes.size();) {
    const size_t count = std::min(bytes.size() - done, SegmentBytes);
    if (used + count > SegmentBytes) {
      driver().cuEventRecord(copied[segment].get(), stream);
      segment = (segment + 1) % Segments;
      used = 0;
      driver().cuEventSynchronize(copied[segment].get());
    }
    std::byte *staged = memory.data() + segment * SegmentBytes + used;
    std::memcpy(staged, bytes.data() + done, count);
    driver().cuMemcpyHtoDAsync(deviceAddress(to) + done, staged, count, stream);
    used += (count + 63) / 64 * 64;
    done += count;
  }
}

} // namespace mlxcel::cuda
