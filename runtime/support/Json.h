// Declares `Json` without its definition, which is slow to compile. Include <nlohmann/json.hpp>
// only in the source files that read or build values.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace mlxcel {

/// Keeps the order of keys, which chat templates print.
using Json = nlohmann::ordered_json;

} // namespace mlxcel
