#include "codegen/cuda/JobList.h"

#include <fmt/core.h>

namespace mlxcel::cuda {

void JobList::once(int64_t blocks, const std::string &call) {
  calls += fmt::format("\n  jobs.once<{}>([&](int block) {{ {} }});", blocks, call);
  fixedBlocks += blocks;
}

void JobList::eachRow(int64_t blocks, const std::string &call) {
  calls += fmt::format("\n  jobs.eachRow<{}>([&](int row, int block) {{ {} }});", blocks, call);
  blocksPerRow += blocks;
}

ScheduledPhase JobList::phase(std::string suffix, int sharedBytes,
                              int blocksPerMultiprocessor) const {
  return {.suffix = std::move(suffix),
          .call = (begin == Begin::Early ? "Jobs jobs(args, Begin::Early);" : "Jobs jobs(args);") +
                  calls,
          .grid = {Extent{.base = blocksPerRow, .divisor = 1, .extra = fixedBlocks}},
          .threads = Threads,
          .sharedBytes = sharedBytes,
          .blocksPerMultiprocessor = blocksPerMultiprocessor};
}

std::string storedSums(const MatmulTerm &term, int64_t offset, int64_t pitch, int slices) {
  return fmt::format("StoredSums<{}, {}{}>", offset, pitch,
                     term.routing == Routed::Summed ? fmt::format(", {}, Shape::Routing", slices)
                                                    : "");
}

int64_t reserveScratch(Schedule &schedule, int64_t bytes) {
  constexpr int64_t Alignment = 256;
  const auto offset = int64_t(schedule.scratchBytes);
  schedule.scratchBytes += (bytes + Alignment - 1) / Alignment * Alignment;
  return offset;
}

} // namespace mlxcel::cuda
