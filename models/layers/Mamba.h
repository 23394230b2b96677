// Mamba-2: a causal convolution, then a recurrence whose step size depends on its input.
#pragma once

#include "models/Scope.h"

namespace mlxcel::models {

/// The recurrence is `inner` columns wide, and its result is normed in `normGroups` runs.
Tensor mamba(const Scope &w, int64_t inner, int64_t normGroups, Tensor input);

} // namespace mlxcel::models
