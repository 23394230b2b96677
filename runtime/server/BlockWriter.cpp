#include "runtime/server/BlockWriter.h"

namespace mlxcel::server {

void BlockWriter::finish(size_t, const engine::Completion &end) {
  completion = end;
  add(reply.finish(end));
  if (current)
    close(*current, wasCut());
}

void BlockWriter::add(const text::Reply &news) {
  // More of a call comes before anything that follows that call.
  for (const text::ToolCall &call : news.toolCalls)
    if (call.name.empty())
      add(Block::Call, call.arguments);
  add(Block::Thought, news.reasoning);
  add(Block::Text, news.content);
  for (const text::ToolCall &call : news.toolCalls)
    if (!call.name.empty())
      add(Block::Call, call.arguments, call.name);
}

void BlockWriter::add(Block::Kind kind, std::string_view more, std::string_view name) {
  if (more.empty() && name.empty())
    return;
  if (!current || current->kind != kind || !name.empty()) {
    if (current)
      close(*current, false);
    open(current.emplace(kind, std::string(name)));
  }
  current->text += more;
  if (!more.empty())
    extend(*current, more);
}

} // namespace mlxcel::server
