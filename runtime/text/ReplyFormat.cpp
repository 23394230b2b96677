#include "runtime/text/ReplyFormat.h"

#include "runtime/text/Strings.h"

namespace mlxcel::text {
namespace {

constexpr Tags ThinkTags{"<think>", "</think>"};
constexpr Tags ChannelTags{"<|channel>thought", "<channel|>"};
constexpr Tags CallTags{"<tool_call>", "</tool_call>"};
constexpr Tags GemmaCallTags{"<|tool_call>", "<tool_call|>"};

ToolSyntax detectToolSyntax(std::string_view source) {
  if (contains(source, GemmaCallTags.open))
    return ToolSyntax::Gemma;
  if (contains(source, CallTags.open))
    return contains(source, "<function=") ? ToolSyntax::Xml : ToolSyntax::TaggedJson;
  return contains(source, "ipython") ? ToolSyntax::BareJson : ToolSyntax::None;
}

} // namespace

ReplyFormat ReplyFormat::detect(std::string_view templateSource,
                                std::string_view generationPrompt) {
  ReplyFormat format;
  format.tools = detectToolSyntax(templateSource);
  for (Tags tags : {ThinkTags, ChannelTags}) {
    if (!contains(templateSource, tags.open) && !contains(templateSource, tags.close))
      continue;
    size_t open = generationPrompt.rfind(tags.open);
    if (open == std::string_view::npos) {
      format.reasoning = tags;
    } else if (!contains(generationPrompt.substr(open), tags.close)) {
      format.reasoning = tags;
      format.startsInReasoning = true;
    }
  }
  return format;
}

Tags ReplyFormat::toolTags() const {
  if (tools == ToolSyntax::None || tools == ToolSyntax::BareJson)
    return {};
  return tools == ToolSyntax::Gemma ? GemmaCallTags : CallTags;
}

bool isReplyMarkup(std::string_view token) {
  for (Tags tags : {ThinkTags, ChannelTags, CallTags, GemmaCallTags})
    if (tags.open.starts_with(token) || tags.close == token)
      return true;
  return token == GemmaQuote;
}

} // namespace mlxcel::text
