#include "runtime/plan/CompileOptions.h"

#include "kernels/common/State.h"

namespace mlxcel {

int tailRowsFor(const Target &) { return kernels::MaxSequenceRows; }

} // namespace mlxcel
