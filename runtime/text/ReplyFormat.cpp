#include "runtime/text/ReplyFormat.h"

#include "runtime/text/Strings.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace mlxcel::text {
namespace {

constexpr ThoughtMarkup Thoughts[] = {{"<think>", "", "</think>", "\n\n"},
                                      {"<|channel>", "thought", "<channel|>", ""}};
constexpr Tags CallTags{"<tool_call>", "</tool_call>"};
constexpr Tags GemmaCallTags{"<|tool_call>", "<tool_call|>"};

ToolSyntax detectToolSyntax(std::string_view source) {
  if (contains(source, GemmaCallTags.open))
    return ToolSyntax::Gemma;
  if (contains(source, CallTags.open))
    return contains(source, FunctionTags.open) ? ToolSyntax::Xml : ToolSyntax::TaggedJson;
  return contains(source, "ipython") ? ToolSyntax::BareJson : ToolSyntax::None;
}

} // namespace

Tags callTags(ToolSyntax syntax) {
  if (syntax == ToolSyntax::None || syntax == ToolSyntax::BareJson)
    return {};
  return syntax == ToolSyntax::Gemma ? GemmaCallTags : CallTags;
}

std::string_view callSeparator(ToolSyntax syntax) {
  return syntax == ToolSyntax::Gemma ? "" : "\n";
}

std::string_view valueStyle(ToolSyntax syntax) {
  return syntax == ToolSyntax::Gemma ? "gemma" : "json";
}

CallFrame::CallFrame(ToolSyntax syntax, std::string_view function) {
  const auto [open, close] = callTags(syntax);
  const std::string quoted = nlohmann::json(function).dump();
  switch (syntax) {
  case ToolSyntax::None:
    break;
  case ToolSyntax::BareJson:
    head = fmt::format(R"({{"name": {}, "parameters": )", quoted);
    tail = "}";
    break;
  case ToolSyntax::TaggedJson:
    head = fmt::format("{}\n{{\"name\": {}, \"arguments\": ", open, quoted);
    tail = fmt::format("}}\n{}", close);
    break;
  case ToolSyntax::Xml:
    head = fmt::format("{}\n{}{}>\n", open, FunctionTags.open, function);
    tail = fmt::format("{}\n{}", FunctionTags.close, close);
    break;
  case ToolSyntax::Gemma:
    head = fmt::format("{}call:{}", open, function);
    tail = close;
    break;
  }
}

ReplyFormat ReplyFormat::detect(std::string_view templateSource,
                                std::string_view generationPrompt) {
  ReplyFormat format{.tools = detectToolSyntax(templateSource)};
  for (const ThoughtMarkup &markup : Thoughts) {
    if (!contains(templateSource, markup.open) && !contains(templateSource, markup.close))
      continue;
    const size_t open = generationPrompt.rfind(markup.open);
    format.reasoning = markup;
    format.thought = open == std::string_view::npos                          ? Thought::MayOpen
                     : contains(generationPrompt.substr(open), markup.close) ? Thought::Closed
                                                                             : Thought::Open;
  }
  return format;
}

bool isReplyMarkup(std::string_view token) {
  const auto isTag = [&](const auto &tags) { return token == tags.open || token == tags.close; };
  return std::ranges::any_of(Thoughts, isTag) || isTag(CallTags) || isTag(GemmaCallTags) ||
         token == GemmaQuote;
}

} // namespace mlxcel::text
