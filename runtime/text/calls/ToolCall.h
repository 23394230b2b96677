// Reads calls that no grammar has shaped. A slip that leaves one reading is mended. Any other makes
// the text no call, since an agent would run a wrong one.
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

/// The text between a pair of tool tags, either of which the model may have left out.
struct CallText {
  std::string_view body;
  bool isOpened = true, isClosed = true;
};

/// None if the text is malformed. Arguments take their types from the schemas in `tools`, an OpenAI
/// list of tools.
std::vector<ToolCall> parseToolCalls(ToolSyntax syntax, CallText text, const Json &tools);

} // namespace mlxcel::text
