#include "runtime/plan/Placement.h"

#include <algorithm>

namespace mlxcel {

bool hasHostKernels(const Plan &plan) { return std::ranges::any_of(plan.kernels, &Kernel::onHost); }

void dropHostLaunches(Plan &plan) {
  for (Program &program : plan.programs)
    std::erase_if(program.launches,
                  [&](const Launch &launch) { return plan.kernels[launch.kernel].onHost; });
}

int layersToOffload(const Plan &plan, int alreadyOnHost, uint64_t bytes) {
  const auto layers = plan.properties.find(ExpertLayersProperty);
  const int64_t left = layers == plan.properties.end() ? 0 : layers->second - alreadyOnHost;
  uint64_t resident = 0;
  for (const Buffer &buffer : plan.buffers)
    if (buffer.kind == Buffer::Kind::Weight && buffer.slice.experts > 1 && !buffer.onHost)
      resident += buffer.bytes;
  if (left <= 0 || !resident)
    return 0;
  return int(std::min<uint64_t>((bytes * left + resident - 1) / resident, left));
}

} // namespace mlxcel
