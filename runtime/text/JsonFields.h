// Reads JSON whose shape is not trusted, without throwing.
#pragma once

#include "runtime/support/Json.h"

#include <nlohmann/json.hpp>

namespace mlxcel::text {

/// The member if it is a string, else empty.
std::string_view textMember(const Json &object, std::string_view key);

/// What a schema's `$ref`, such as "#/$defs/Point", names in `root`. Null if nothing.
const Json *followReference(const Json &root, std::string_view reference);

/// With no white space. Text that is not UTF-8 becomes U+FFFD.
std::string compactJson(const Json &value);

} // namespace mlxcel::text
