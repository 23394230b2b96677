#pragma once

#include "kernels/common/State.h"
#include "runtime/plan/Target.h"
#include "runtime/plan/Vision.h"

#include <string>

namespace mlxcel {

/// All that decides a plan, besides the checkpoints' headers.
struct CompileOptions {
  Target target;
  bool fuse = true;
  /// Decode programs are made for 1, 2, 4 rows and so on, up to this.
  int decodeRows = 8;
  /// `Plan::tailRows`. The model gets one more decode program if the others are too narrow for it.
  int tailRows = 1;
  /// Empty, or one of `DraftKinds`: a drafter's entries are compiled with the model's.
  std::string drafter;
  /// How many layers' routed experts run on the CPU. More than there are means all.
  int cpuExpertLayers = 0;
  /// What keys and values are stored as: "f16", "q8" or "q4".
  std::string kvCache = "f16";
  /// `Contract::sequenceRows`.
  int sequenceRows = kernels::UsualSequenceRows;
  Vision vision = Vision::None;
  /// How many layers' MLPs run on the CPU, from the first.
  int cpuDenseLayers = 0;
  /// Whether the experts that `cpuExpertLayers` leaves are on the CPU, and some on the GPU too.
  bool cachesExperts = false;
  /// The plan is for one of so many GPUs, which run the model together.
  int rank = 0, ranks = 1;

  bool asksForCpu() const { return cpuExpertLayers > 0 || cpuDenseLayers > 0 || cachesExperts; }

  bool operator==(const CompileOptions &) const = default;
};

/// The longest tail that pays on a target. It decides how a prompt is rounded, so it must not
/// depend on the slots or the drafts that a plan is compiled for.
int tailRowsFor(const Target &target);
/// An integrated GPU has the CPU's memory, so a cache would only hold experts twice.
bool gainsByExpertCache(const Target &target);
int sequenceRowsFor(int64_t drafts);

} // namespace mlxcel
