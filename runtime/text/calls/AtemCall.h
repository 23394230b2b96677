// Muse Glimmer's calls: <atem:invoke name="f"><atem:parameter name="a">1</atem:parameter>...
#pragma once

#include "runtime/text/calls/ToolCall.h"

namespace mlxcel::text {

/// The whole text of a message to a function. None if any of it is malformed.
std::vector<ToolCall> readAtemCalls(std::string_view text, const Json &tools);

} // namespace mlxcel::text
