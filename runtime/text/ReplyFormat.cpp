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
constexpr Channels ChannelFormats[] = {{.syntax = ToolSyntax::Harmony,
                                        .thought = {.open = "<|channel|>analysis<|message|>",
                                                    .close = "<|end|>",
                                                    .lead = "",
                                                    .gap = "<|start|>assistant",
                                                    .answerHead = "<|channel|>final<|message|>"},
                                        .thoughtSign = "<|channel|>",
                                        .thoughtWord = "analysis",
                                        .token = "<|call|>",
                                        .replyEnds = {"<|call|>", "<|return|>"}},
                                       {.syntax = ToolSyntax::Atem,
                                        .thought = {.open = " to=self<|message|>",
                                                    .close = "<|eom|>",
                                                    .lead = "",
                                                    .gap = "<|start|>assistant",
                                                    .answerHead = " to=user<|message|>"},
                                        .thoughtSign = " to=",
                                        .thoughtWord = "self",
                                        .readers = {"user", "commentary"},
                                        .token = MessageStart,
                                        .replyEnds = {"<|eot|>"}}};
/// Control tokens that are not tags by themselves.
constexpr std::string_view OtherMarkup[] = {GemmaQuote,     MistralCallId, MistralArguments,
                                            KeyTags.open,   KeyTags.close, ValueTags.open,
                                            ValueTags.close};
constexpr std::string_view HeaderMarkup[] = {MessageStart, "<|start|>", "<|channel|>",
                                             "<|constrain|>"};
constexpr Tags AnswerTags{"<response>", "</response>"};

constexpr Tags CallTags{"<tool_call>", "</tool_call>"}, MistralTags{"[TOOL_CALLS]", ""};
constexpr std::string_view ListHead = R"([{{"name": {quoted}, "arguments": )", ListTail = "}]";

constexpr ArgumentLines ParameterLines{ParameterTags.open, ">\n", "\n", ParameterTags.close};
constexpr ArgumentLines KeyValueLines{KeyTags.open, "</arg_key>\n<arg_value>", "", ValueTags.close};
constexpr ArgumentLines PackedLines{KeyTags.open, "</arg_key><arg_value>", "", ValueTags.close, ""};
constexpr ArgumentLines AtemLines{AtemParameterTags.open, "\">", "", AtemParameterTags.close};

/// In the order of `ToolSyntax`.
constexpr CallSyntax Syntaxes[] = {
    {},
    {.head = R"({{"name": {quoted}, "parameters": )",
     .tail = "}",
     .separator = "\n",
     .allowsMany = false},
    {CallTags, CallBody::Json, "\n{{\"name\": {quoted}, \"arguments\": ", "}\n", "\n"},
    {.tags = CallTags,
     .body = CallBody::Xml,
     .head = "\n<function={name}>\n",
     .tail = "</function>\n",
     .separator = "\n",
     .keyword = FunctionTags.open,
     .lines = &ParameterLines},
    {.tags = {"<|tool_call>", "<tool_call|>"},
     .body = CallBody::Gemma,
     .head = "call:{name}",
     .keyword = "call:",
     .valueStyle = "gemma",
     .nameEnd = "{"},
    {{"<|tool_call|>", ""}, CallBody::List, ListHead, ListTail},
    {MistralTags, CallBody::List, ListHead, ListTail},
    {MistralTags, CallBody::Named, "{name}[ARGS]"},
    {{"<|tool_call_start|>", "<|tool_call_end|>"}, CallBody::List, ListHead, ListTail},
    {.tags = CallTags,
     .body = CallBody::KeyValue,
     .head = "{name}\n",
     .separator = "\n",
     .lines = &KeyValueLines},
    {.tags = {"<|channel|>commentary to=functions.", ""},
     .head = "{name} <|constrain|>json<|message|>",
     .allowsMany = false},
    {.tags = CallTags,
     .body = CallBody::KeyValue,
     .head = "{name}",
     .lines = &PackedLines,
     .nameEnd = "<"},
    {{"<TOOLCALL>", "</TOOLCALL>"}, CallBody::List, ListHead, ListTail},
    {.body = CallBody::Atem,
     .head = " to={name}<|message|><atem:function_calls>\n<atem:invoke name=\"{name}\">\n",
     .tail = "</atem:invoke>\n</atem:function_calls>",
     .separator = "<|eom|><|start|>assistant",
     .lines = &AtemLines},
};

/// A template has the first syntax whose signs are both in its source.
constexpr struct {
  ToolSyntax syntax;
  std::string_view sign, otherSign;
} Signs[] = {
    {ToolSyntax::Gemma, "<|tool_call>"},
    {ToolSyntax::Harmony, "<|channel|>", MessageStart},
    {ToolSyntax::Atem, AtemCallsTags.open, MessageStart},
    {ToolSyntax::PackedKeyValue, CallTags.open, PackedLines.beforeValue},
    {ToolSyntax::KeyValue, CallTags.open, KeyTags.open},
    {ToolSyntax::Xml, CallTags.open, FunctionTags.open},
    {ToolSyntax::TaggedJson, CallTags.open},
    {ToolSyntax::GraniteList, "<|tool_call|>", "available_tools"},
    {ToolSyntax::NemotronList, "<TOOLCALL>"},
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
  for (const Channels &channels : ChannelFormats)
    if (format.tools == channels.syntax)
      return {.reasoning = channels.thought,
              .thought = Thought::MayOpen,
              .tools = format.tools,
              .channels = &channels};
  for (const ThoughtMarkup &markup : Thoughts) {
    if (!contains(templateSource, markup.open) && !contains(templateSource, markup.close))
      continue;
    const size_t open = generationPrompt.rfind(markup.open);
    const bool opens = open != std::string_view::npos;
    format.reasoning = markup;
    if (format.tools == ToolSyntax::KeyValue && !generationPrompt.ends_with('\n'))
      format.reasoning.opening = "\n";
    if (contains(templateSource, AnswerTags.open))
      format.reasoning.answer = AnswerTags;
    format.thought = contains(generationPrompt.substr(opens ? open : 0), markup.close)
                         ? Thought::Closed
                     : opens ? Thought::Open
                             : Thought::MayOpen;
  }
  return format;
}

bool isReplyMarkup(std::string_view token) {
  const auto isTag = [&](const auto &tags) { return token == tags.open || token == tags.close; };
  return !token.empty() && (std::ranges::any_of(Thoughts, isTag) ||
                            std::ranges::any_of(Syntaxes, isTag, &CallSyntax::tags) ||
                            std::ranges::count(OtherMarkup, token) > 0);
}

std::span<const Channels> channelFormats() { return ChannelFormats; }

bool Channels::isMarkup(std::string_view text) const {
  return text == thought.close || std::ranges::count(HeaderMarkup, text) > 0;
}

} // namespace mlxcel::text
