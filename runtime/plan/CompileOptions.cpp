#include "runtime/plan/CompileOptions.h"

namespace mlxcel {
namespace {

/// A decode step runs the head and the sampler for every row. On a CPU, more rows than these cost
/// more than the pass over the weights that a tail saves.
constexpr int CpuTailRows = 4;
static_assert(CpuTailRows <= kernels::UsualSequenceRows);

} // namespace

int tailRowsFor(const Target &target) {
  return target.isCuda() ? kernels::UsualSequenceRows : CpuTailRows;
}

bool gainsByExpertCache(const Target &target) {
  return target.isCuda() && !target.sharesHostMemory;
}

int sequenceRowsFor(int64_t drafts) {
  return drafts < kernels::UsualSequenceRows ? kernels::UsualSequenceRows
                                             : kernels::MaxSequenceRows;
}

} // namespace mlxcel
