#pragma once

#include "tests/backend/Rig.h"

namespace mlxcel::reference {

/// An attention block, a recurrent one and a mixture of experts, in sizes that few tiles divide and
/// in a mix of weight formats. Its vocabulary is odd, and at least 37.
Graph randomModel(int seed);

} // namespace mlxcel::reference
