#include "runtime/text/Reply.h"

namespace mlxcel::text {

void Reply::append(const Reply &more) {
  reasoning += more.reasoning;
  content += more.content;
  for (const ToolCall &call : more.toolCalls) {
    if (call.name.empty() && !toolCalls.empty())
      toolCalls.back().arguments += call.arguments;
    else
      toolCalls.push_back(call);
  }
}

} // namespace mlxcel::text
