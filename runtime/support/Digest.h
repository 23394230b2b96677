#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace mlxcel {

/// 32 hex digits that identify the parts, and where each ends. Not for secrets.
std::string digest(std::initializer_list<std::string_view> parts);

} // namespace mlxcel
