#include "tools/run/ReplyPrinter.h"

#include "runtime/support/Log.h"
#include "tools/cli/Output.h"

#include <unistd.h>

namespace mlxcel {

void ReplyPrinter::print(const text::Reply &news) {
  if (!news.reasoning.empty()) {
    const bool dims = usesColour(STDERR_FILENO);
    fmt::print(stderr, "{}{}{}", dims ? "\033[2m" : "", news.reasoning, dims ? "\033[0m" : "");
    inReasoning = true;
  }
  printAnswer(news.content);
}

void ReplyPrinter::print(const std::vector<text::ToolCall> &calls) {
  for (const text::ToolCall &call : calls)
    printAnswer(fmt::format("\n{}({})\n", call.name, call.arguments));
}

void ReplyPrinter::endLine() const {
  if (inReasoning)
    logLine("");
  if (inLine)
    printText("\n");
}

void ReplyPrinter::printAnswer(std::string_view text) {
  if (text.empty())
    return;
  if (std::exchange(inReasoning, false))
    logLine("\n");
  printText(text);
  inLine = !text.ends_with('\n');
}

} // namespace mlxcel
