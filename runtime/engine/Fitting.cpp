#include "runtime/engine/Fitting.h"

#include "runtime/plan/Placement.h"
#include "runtime/support/Log.h"

namespace mlxcel::engine {
namespace {

/// Unless a context is asked for, experts leave the GPU until the first of these fits. An MLP on
/// the CPU costs a token far more, so those leave only for the second.
constexpr int RoomyContext = 32768, ModestContext = 8192;

} // namespace

uint64_t Fitting::required(int context) const {
  state::MemoryWishes least = wishes;
  if (wishes.mayCutContext)
    least.context = std::min(wishes.context, context);
  return state::bytesForContext(least, offer);
}

/// Moving weights takes some memory too, for prefill, so the first estimate may fall short.
void Fitting::moveUntilRoomFor(int context, int &layers,
                               int (*more)(const Plan &, int, uint64_t)) const {
  for (uint64_t bytes; (bytes = required(context)) > offer.deviceBytes; replan())
    if (const int count = more(plan, layers, bytes - offer.deviceBytes))
      layers += count;
    else
      break;
}

void Fitting::shortenPieces() const {
  if (required(RoomyContext) > offer.deviceBytes)
    plan.dropLongPieces();
}

void Fitting::moveLayers() const {
  const std::string available = humanBytes(offer.deviceBytes);
  moveUntilRoomFor(RoomyContext, options.cpuExpertLayers, layersToOffload);
  if (options.cpuExpertLayers)
    note("the GPU has {} available, so the experts of {} of {} layers stay on the CPU (--n-cpu-moe "
         "chooses). --expert-cache is faster, but the text of a seed can vary with it",
         available, options.cpuExpertLayers, plan.properties.at(ExpertLayersProperty));

  // If moving them all would not do, the refusal should give the figures of the model as it is.
  if (required(1) > offer.deviceBytes + residentDenseBytes(plan) ||
      (isBundled && required(1) <= offer.deviceBytes))
    return;
  moveUntilRoomFor(ModestContext, options.cpuDenseLayers, denseLayersToOffload);
  if (options.cpuDenseLayers)
    note("the GPU has {} available, so the MLPs of {} of {} layers stay on the CPU (--n-cpu-dense "
         "chooses)",
         available, options.cpuDenseLayers, plan.properties.at(DenseLayersProperty));
}

void Fitting::fillExpertCache() const {
  const auto [experts, placeBytes] = expertCacheSizeOf(plan);
  const uint64_t spare = offer.deviceBytes - std::min(offer.deviceBytes, required(RoomyContext));
  const uint64_t places = std::min<uint64_t>(1 + spare / placeBytes, experts);
  if (places < uint64_t(experts) || isBundled) {
    setExpertPlaces(plan, int(places));
    return note("the GPU has {} available, so it caches {} of each layer's {} experts",
                humanBytes(offer.deviceBytes), places, experts);
  }
  options.cachesExperts = false;
  replan();
}

} // namespace mlxcel::engine
