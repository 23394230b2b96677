// Chooses what sparse attention sees: the runs of positions whose mean key suits the query best.
#pragma once

#include "models/layers/Rope.h"

namespace mlxcel::models {

/// `rope` is that of the attention, whose turned columns the indexer's heads begin with too.
ir::ChosenRuns chooseRuns(const Scope &w, Rope rope, Tensor x);

} // namespace mlxcel::models
