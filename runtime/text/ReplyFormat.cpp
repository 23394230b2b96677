#include "runtime/text/ReplyFormat.h"

#include "runtime/text/Strings.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace mlxcel::text {
namespace {

/// The last that a template speaks of is its model's.
constexpr ThoughtMarkup Thoughts[] = {{"<think>", "", "</think>", "\n", "\n\n"},
                                      {"<|channel>", "thought", "<channel|>"},
                                      {"[THINK]", "", "[/THINK]", ""}};
constexpr ThoughtMarkup AnalysisChannel{.open = "<|channel|>analysis<|message|>",
                                        .close = MessageTags.close,
                                        .lead = "",
                                        .gap = "<|start|>assistant",
                                        .answerHead = "<|channel|>final<|message|>"};
/// Control tokens that are not tags by themselves.
constexpr std::string_view OtherMarkup[] = {GemmaQuote,     MistralCallId, MistralArguments,
                                            KeyTags.open,   KeyTags.close, ValueTags.open,
                                            ValueTags.close};
constexpr std::string_view ChannelMarkup[] = {MessageTags.open, MessageTags.close, "<|start|>",
                                              "<|channel|>", "<|constrain|>"};
constexpr Tags AnswerTags{"<response>", "</response>"};

constexpr Tags CallTags{"<tool_call>", "</tool_call>"}, MistralTags{"[TOOL_CALLS]", ""};
constexpr std::string_view ListHead = R"([{{"name": {quoted}, "arguments": )", ListTail = "}]";

/// In the order of `ToolSyntax`.
constexpr CallSyntax Syntaxes[] = {
    {},
    {{}, CallBody::Json, R"({{"name": {quoted}, "parameters": )", "}", "\n"},
    {CallTags, CallBody::Json, "\n{{\"name\": {quoted}, \"arguments\": ", "}\n", "\n"},
    {CallTags, CallBody::Xml, "\n<function={name}>\n", "</function>\n", "\n", FunctionTags.open},
    {{"<|tool_call>", "<tool_call|>"}, CallBody::Gemma, "call:{name}", "", "", "call:", "gemma"},
    {{"<|tool_call|>", ""}, CallBody::List, ListHead, ListTail},
    {MistralTags, CallBody::List, ListHead, ListTail},
    {MistralTags, CallBody::Named, "{name}[ARGS]"},
    {{"<|tool_call_start|>", "<|tool_call_end|>"}, CallBody::List, ListHead, ListTail},
    {CallTags, CallBody::KeyValue, "{name}\n", "", "\n"},
    {{"<|channel|>commentary to=functions.", ""},
     CallBody::Json,
     "{name} <|constrain|>json<|message|>"},
};

/// A template has the first syntax whose signs are both in its source.
constexpr struct {
  ToolSyntax syntax;
  std::string_view sign, otherSign;
} Signs[] = {
    {ToolSyntax::Gemma, "<|tool_call>"},
    {ToolSyntax::Harmony, "<|channel|>", MessageTags.open},
    {ToolSyntax::KeyValue, CallTags.open, KeyTags.open},
    {ToolSyntax::Xml, CallTags.open, FunctionTags.open},
    {ToolSyntax::TaggedJson, CallTags.open},
    {ToolSyntax::GraniteList, "<|tool_call|>", "available_tools"},
    {ToolSyntax::MistralNamed, MistralTags.open, MistralArguments},
    {ToolSyntax::MistralList, MistralTags.open},
    {ToolSyntax::PythonList, "<|tool_call_start|>"},
    {ToolSyntax::PythonList, "<|tool_list_start|>"},
    {ToolSyntax::PythonList, "List of tools: ["},
    {ToolSyntax::BareJson, "ipython"},
};

ToolSyntax detectToolSyntax(std::string_view source) {
  for (const auto &[syntax, sign, otherSign] : Signs)
    if (contains(source, sign) && (otherSign.empty() || contains(source, otherSign)))
      return syntax;
  return ToolSyntax::None;
}

} // namespace

const CallSyntax &callSyntax(ToolSyntax syntax) { return Syntaxes[static_cast<int>(syntax)]; }

CallFrame::CallFrame(ToolSyntax syntax, std::string_view function) {
  const CallSyntax &own = callSyntax(syntax);
  head =
      std::string(own.tags.open) + fmt::format(fmt::runtime(own.head), fmt::arg("name", function),
                                               fmt::arg("quoted", nlohmann::json(function).dump()));
  tail = std::string(own.tail).append(own.tags.close);
}

std::string ThoughtMarkup::start() const {
  return fmt::format("{}{}{}{}", opening, open, label, lead);
}

ReplyFormat ReplyFormat::detect(std::string_view templateSource,
                                std::string_view generationPrompt) {
  ReplyFormat format{.tools = detectToolSyntax(templateSource)};
  if (format.tools == ToolSyntax::Harmony)
    return {.reasoning = AnalysisChannel,
            .thought = Thought::MayOpen,
            .tools = format.tools,
            .hasChannels = true};
  for (const ThoughtMarkup &markup : Thoughts) {
    if (!contains(templateSource, markup.open) && !contains(templateSource, markup.close))
      continue;
    const size_t open = generationPrompt.rfind(markup.open);
    format.reasoning = markup;
    if (format.tools == ToolSyntax::KeyValue && !generationPrompt.ends_with('\n'))
      format.reasoning.opening = "\n";
    if (contains(templateSource, AnswerTags.open))
      format.reasoning.answer = AnswerTags;
    format.thought = open == std::string_view::npos                          ? Thought::MayOpen
                     : contains(generationPrompt.substr(open), markup.close) ? Thought::Closed
                                                                             : Thought::Open;
  }
  return format;
}

bool isReplyMarkup(std::string_view token) {
  const auto isTag = [&](const auto &tags) { return token == tags.open || token == tags.close; };
  return !token.empty() && (std::ranges::any_of(Thoughts, isTag) ||
                            std::ranges::any_of(Syntaxes, isTag, &CallSyntax::tags) ||
                            std::ranges::count(OtherMarkup, token) > 0);
}

bool isChannelMarkup(std::string_view token) {
  return std::ranges::count(ChannelMarkup, token) > 0;
}

} // namespace mlxcel::text
