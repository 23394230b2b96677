// Reads JSON whose shape is not trusted, without throwing.
#pragma once

#include "runtime/support/Json.h"

#include <nlohmann/json.hpp>

namespace mlxcel::text {

/// The member if it is a string, else empty.
std::string_view textMember(const Json &object, std::string_view key);

/// Null when the file does not exist.
Json readOptionalJson(const Path &path);

} // namespace mlxcel::text
