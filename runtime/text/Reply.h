#pragma once

#include "runtime/text/calls/ToolCall.h"

namespace mlxcel::text {

struct Reply {
  std::string reasoning;
  std::string content;
  std::vector<ToolCall> toolCalls;

  void append(const Reply &more);
};

} // namespace mlxcel::text
