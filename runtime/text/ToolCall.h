#pragma once

#include "runtime/support/Json.h"
#include "runtime/text/ReplyFormat.h"

#include <string>
#include <string_view>
#include <vector>

namespace mlxcel::text {

/// One with no name is more of the arguments of the call before it.
struct ToolCall {
  std::string name;
  std::string arguments; // A JSON object.

  bool operator==(const ToolCall &) const = default;
};

/// The calls in the text between a pair of tool tags; none if it is malformed. Arguments take their
/// types from the schemas in `tools`, an OpenAI list of tools.
std::vector<ToolCall> parseToolCalls(ToolSyntax syntax, std::string_view text, const Json &tools);

} // namespace mlxcel::text
