#pragma once

#include "runtime/text/Reply.h"

#include <string_view>
#include <vector>

namespace mlxcel {

/// The answer goes to standard output, and the reasoning, dimmed, to standard error.
class ReplyPrinter {
public:
  void print(const text::Reply &news);
  void print(const std::vector<text::ToolCall> &calls);
  void endLine() const;

private:
  void printAnswer(std::string_view text);

  bool inReasoning = false, inLine = false;
};

} // namespace mlxcel
