#include "codegen/Overlap.h"

using namespace mlir;
using namespace mlxcel::dec;

namespace mlxcel {

OverlapWriter::OverlapWriter(EntryOp entry, const Plan &plan, const Program &program)
    : plan(plan), program(program) {
  for (const auto [number, launch] : llvm::enumerate(entry.getOps<LaunchOp>()))
    numbers[launch] = int64_t(number);
}

bool OverlapWriter::mayOverlap(LaunchOp launch, LaunchOp earlier) const {
  return !llvm::is_contained(*launch.getRaces(), numbers.lookup(launch) - numbers.lookup(earlier));
}

// Sends, receives and fetches touch nothing before their own wait, so only launches of the IR ask.
bool OverlapWriter::addDeviceLaunch(LaunchOp launch) {
  const LaunchOp previous = std::exchange(lastOnDevice, launch);
  const auto predecessor =
      std::find_if(program.launches.rbegin(), program.launches.rend(),
                   [&](const Launch &other) { return !plan.kernels[other.kernel].onHost; });
  if (!launch.getRaces() || predecessor == program.launches.rend())
    return false;
  if (predecessor->is<Launch::Fetch>()) // It writes the weights, which are read early.
    return false;
  if (predecessor->is<Launch::Receive>()) // It writes what the CPU's launches gave.
    return llvm::all_of(onHost, [&](LaunchOp host) { return mayOverlap(launch, host); });
  return predecessor->is<Launch::Send>() || mayOverlap(launch, previous);
}

} // namespace mlxcel
