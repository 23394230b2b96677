#pragma once

#include "runtime/text/calls/ToolCall.h"

#include <optional>

namespace mlxcel::text {

/// Takes `<function=f>` ... `</function>` off the start of `text`. `isClosed` says that a closing
/// tag follows `text`, so that it was not cut short.
std::optional<ToolCall> readXmlCall(std::string_view &text, bool isClosed, const Json &tools);

} // namespace mlxcel::text
