// The programs that a round of drafting needs besides the IR's own. They only move data.
#pragma once

#include "ir/Dec.h"
#include "runtime/plan/Plan.h"

namespace mlxcel {

/// Adds the program of kernels/common/Settle.h, unless some state of the model can hold no tree.
void addSettleProgram(dec::EntryOp model, Plan &plan);

/// Adds that of kernels/cuda/Steer.h, if a GPU runs all of the model and of a drafter that
/// proposes.
void addSteerProgram(Plan &plan);

} // namespace mlxcel
