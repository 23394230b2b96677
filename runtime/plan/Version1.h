// Plans as mlxcel 0.1.0 stored them. Nothing else knows of that format: what differs about such a
// plan is said in its `Contract` and its `StateLayout`s.
#pragma once

#include "runtime/plan/StoredPlan.h"

namespace mlxcel {

/// `fields` is what follows the file's heading and digest. Indices are left for the caller to
/// check.
StoredPlan readVersion1Plan(std::string_view fields);

} // namespace mlxcel
