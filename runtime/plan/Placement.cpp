#include "runtime/plan/Placement.h"

#include "runtime/plan/DeviceLayout.h"

#include <algorithm>

namespace mlxcel {
namespace {

int64_t propertyOf(const Plan &plan, const char *name) {
  const auto found = plan.properties.find(name);
  return found == plan.properties.end() ? 0 : found->second;
}

/// Of `left` layers that hold `resident` bytes.
int layersHolding(uint64_t bytes, int64_t left, uint64_t resident) {
  if (left <= 0 || !resident)
    return 0;
  return int(std::min<uint64_t>((bytes * left + resident - 1) / resident, left));
}

uint64_t placeBytesOf(const Buffer &cached) {
  return deviceWeightBytes(cached.slice) / cached.slice.experts;
}

} // namespace

bool hasHostKernels(const Plan &plan) { return std::ranges::any_of(plan.kernels, &Kernel::onHost); }

void dropHostLaunches(Plan &plan) {
  for (Program &program : plan.programs)
    std::erase_if(program.launches,
                  [&](const Launch &launch) { return plan.kernels[launch.kernel].onHost; });
}

int layersToOffload(const Plan &plan, int alreadyOnHost, uint64_t bytes) {
  uint64_t resident = 0;
  for (const Buffer &buffer : plan.buffers)
    if (buffer.kind == Buffer::Kind::Weight && buffer.slice.experts > 1 && !buffer.onHost)
      resident += buffer.bytes;
  return layersHolding(bytes, propertyOf(plan, ExpertLayersProperty) - alreadyOnHost, resident);
}

int denseLayersToOffload(const Plan &plan, int alreadyOnHost, uint64_t bytes) {
  return layersHolding(bytes, propertyOf(plan, DenseLayersProperty) - alreadyOnHost,
                       residentDenseBytes(plan));
}

uint64_t residentDenseBytes(const Plan &plan) {
  return propertyOf(plan, ResidentDenseBytesProperty);
}

ExpertCacheSize expertCacheSizeOf(const Plan &plan) {
  ExpertCacheSize size;
  for (const Buffer &buffer : plan.buffers)
    if (buffer.kind == Buffer::Kind::CachedExperts) {
      size.experts = std::max(size.experts, int(buffer.slice.experts));
      size.placeBytes += placeBytesOf(buffer);
    }
  return size;
}

void setExpertPlaces(Plan &plan, int places) {
  for (Buffer &buffer : plan.buffers)
    if (buffer.kind == Buffer::Kind::CachedExperts)
      buffer.bytes = placeBytesOf(buffer) * std::clamp<int64_t>(places, 1, buffer.slice.experts);
}

int placesOf(const Buffer &cachedExperts) {
  return int(cachedExperts.bytes / placeBytesOf(cachedExperts));
}

} // namespace mlxcel
