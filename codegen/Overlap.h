// Applies the decisions of `dec-plan-overlap` to one program, whose launches are only some of its
// entry's, with hand-overs and fetches between them.
#pragma once

#include "ir/Dec.h"
#include "runtime/plan/Plan.h"

namespace mlxcel {

class OverlapWriter {
public:
  OverlapWriter(dec::EntryOp entry, const Plan &plan, const Program &program);

  int numberOf(dec::LaunchOp launch) const { return int(numbers.lookup(launch)); }
  void addHostLaunch(dec::LaunchOp launch) { onHost.push_back(launch); }
  /// Says whether `launch`, which is about to join the program, may overlap its predecessor there.
  bool addDeviceLaunch(dec::LaunchOp launch);

private:
  bool mayOverlap(dec::LaunchOp launch, dec::LaunchOp earlier) const;

  const Plan &plan;
  const Program &program;
  llvm::DenseMap<mlir::Operation *, int64_t> numbers;
  llvm::SmallVector<dec::LaunchOp> onHost;
  dec::LaunchOp lastOnDevice;
};

} // namespace mlxcel
