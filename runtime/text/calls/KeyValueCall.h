// GLM's calls: a name, then each argument as <arg_key>a</arg_key><arg_value>1</arg_value>.
#pragma once

#include "runtime/text/calls/ArgumentStream.h"
#include "runtime/text/calls/ToolCall.h"

#include <optional>

namespace mlxcel::text {

/// Takes one call off the start of `text`.
std::optional<ToolCall> readKeyValueCall(std::string_view &text, const Json &tools);

/// Gives each argument once it is whole.
std::unique_ptr<ArgumentStream> makeKeyValueStream(const ValueSchema &schema);

} // namespace mlxcel::text
