// How a model marks reasoning and tool calls in its reply.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace mlxcel::text {

enum class ToolSyntax : uint8_t {
  None,
  BareJson,       // {"name": "f", "parameters": {"a": 1}}, as the whole reply
  TaggedJson,     // <tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>
  Xml,            // <tool_call><function=f><parameter=a>1</parameter></function></tool_call>
  Gemma,          // <|tool_call>call:f{a:1}<tool_call|>
  GraniteList,    // <|tool_call|>[{"name": "f", "arguments": {"a": 1}}]
  MistralList,    // [TOOL_CALLS][{"name": "f", "arguments": {"a": 1}}]
  MistralNamed,   // [TOOL_CALLS]f[ARGS]{"a": 1}
  PythonList,     // <|tool_call_start|>[f(a=1)]<|tool_call_end|>, or a list of JSON calls
  KeyValue,       // <tool_call>f <arg_key>a</arg_key><arg_value>1</arg_value></tool_call>
  Harmony,        // <|channel|>commentary to=functions.f<|message|>{"a": 1}, which ends the reply
  PackedKeyValue, // As KeyValue, with no line ends
  NemotronList,   // <TOOLCALL>[{"name": "f", "arguments": {"a": 1}}]</TOOLCALL>
  Atem,           // to=f<|message|>, then <atem:invoke name="f"> and its parameters
};

/// Gemma's syntax has this on both sides of a string, and no escapes.
constexpr std::string_view GemmaQuote = "<|\"|>";

struct Tags {
  std::string_view open, close;
};

constexpr Tags FunctionTags{"<function=", "</function>"};
constexpr Tags ParameterTags{"<parameter=", "</parameter>"};

constexpr Tags KeyTags{"<arg_key>", "</arg_key>"}, ValueTags{"<arg_value>", "</arg_value>"};
constexpr Tags AtemCallsTags{"<atem:function_calls>", "</atem:function_calls>"};
constexpr Tags AtemInvokeTags{"<atem:invoke name=\"", "</atem:invoke>"};
constexpr Tags AtemParameterTags{"<atem:parameter name=\"", "</atem:parameter>"};
constexpr std::string_view MistralCallId = "[CALL_ID]", MistralArguments = "[ARGS]";

/// How the text between a call's tags is read.
enum class CallBody : uint8_t { Json, Xml, Gemma, List, Named, KeyValue, Atem };

/// An argument that is no member of a JSON object: `beforeKey`, its key, `beforeValue`, its value,
/// `afterValue`, `close` and `lineEnd`.
struct ArgumentLines {
  std::string_view beforeKey, beforeValue, afterValue, close;
  std::string_view lineEnd = "\n";
};

struct CallSyntax {
  Tags tags; // With no closing one, calls run to the end of the reply.
  CallBody body = CallBody::Json;
  /// Between the tags and the arguments. In `head`, {name} is the function's name and {quoted} the
  /// same as JSON.
  std::string_view head, tail;
  std::string_view separator; // What a template puts between two calls.
  std::string_view keyword;   // Starts a body, and announces a call whose tag was left out.
  std::string_view valueStyle = "json"; // XGrammar's name for how nested values are written.
  const ArgumentLines *lines = nullptr;
  /// Where `head` ends with the name: what always follows, and so tells it from a longer name.
  std::string_view nameEnd;
  bool allowsMany = true; // Calls in one reply.
};

const CallSyntax &callSyntax(ToolSyntax syntax);

/// What a template writes before and after a call's arguments.
struct CallFrame {
  CallFrame(ToolSyntax syntax, std::string_view function);

  std::string head, tail;
};

/// All empty for a model that does not reason.
struct ThoughtMarkup {
  std::string_view open;
  std::string_view label; // Follows `open`, unless the model forgets it.
  std::string_view close;
  std::string_view lead = "\n"; // What the template puts between `label` and the thought.
  std::string_view gap;         // What the template puts between `close` and the answer.
  Tags answer;                  // Around the answer that follows a thought.
  std::string_view opening;     // What the model writes before `open`.
  std::string_view answerHead;  // Comes before every answer.

  /// All that comes before a thought's text.
  std::string start() const;
};

/// Ends the header of a message.
constexpr std::string_view MessageStart = "<|message|>";

/// A format whose reply is a series of messages, each with a header that says what it is.
struct Channels {
  ToolSyntax syntax;
  ThoughtMarkup thought; // Its `close` ends any message but the last.
  /// A thought's header has this sign, and then this word.
  std::string_view thoughtSign, thoughtWord;
  std::array<std::string_view, 2> readers; // Recipients that are no functions.
  /// A tokenizer is for this format if it has this token, and the one that ends a message.
  std::string_view token;
  std::array<std::string_view, 2> replyEnds;

  /// Whether this text of a control token has a meaning inside a reply.
  bool isMarkup(std::string_view text) const;
};

std::span<const Channels> channelFormats();

/// Where the prompt leaves the model.
enum class Thought : uint8_t { MayOpen, Open, Closed };

struct ReplyFormat {
  ThoughtMarkup reasoning;
  Thought thought = Thought::Closed;
  /// The reply goes on from text in the prompt, so white space at its start is part of it.
  bool continuesMessage = false;
  ToolSyntax tools = ToolSyntax::None;
  const Channels *channels = nullptr;
  /// A grammar makes every call well formed, so its arguments can be given as they come.
  bool callsFollowGrammar = false;
  /// A grammar shapes what follows the reasoning, so nothing in that text is markup.
  bool answerFollowsGrammar = false;

  /// Reads the format off a chat template's source, and the first state off the end of the prompt.
  static ReplyFormat detect(std::string_view templateSource, std::string_view generationPrompt);
};

/// Whether this text of a control token has a meaning inside a reply.
bool isReplyMarkup(std::string_view token);

} // namespace mlxcel::text
