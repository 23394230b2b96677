#include "runtime/constraint/ReplyGrammar.h"

#include "runtime/constraint/Format.h"
#include "runtime/constraint/Pattern.h"
#include "runtime/constraint/XmlArguments.h"
#include "runtime/constraint/schema/Simplify.h"
#include "runtime/text/JsonFields.h"
#include "runtime/text/Strings.h"

namespace mlxcel::constraint {
namespace {

using text::ToolSyntax;

std::string_view sourceText(const Json &source) {
  if (!source.is_string())
    fail("it must be a string");
  return source.get<std::string_view>();
}

Json uncheckedAnswer(const Constraint::Answer &answer) {
  const Json &source = answer.source;
  switch (answer.kind) {
  case Constraint::Answer::Schema:
    return format::value(
        simplifySchema(source.is_string() ? parseJson(sourceText(source), "it") : source));
  case Constraint::Answer::Regex:
    return format::regex(spellPattern(sourceText(source)));
  case Constraint::Answer::Grammar:
    checkGrammarSize(sourceText(source));
    return {{"type", "grammar"},
            {"grammar", source},
            {"syntax", text::contains(sourceText(source), "::=") ? "ebnf" : "lark"}};
  case Constraint::Answer::Choice:
    break;
  }
  if (!source.is_array() || source.empty())
    fail("it must be a list of strings");
  checkGrammarSize(text::compactJson(source));
  format::List options;
  for (const Json &option : source)
    options.push_back(format::literal(sourceText(option)));
  return format::choice(std::move(options));
}

Json answerFormat(const Constraint::Answer &answer) {
  try {
    Json result = uncheckedAnswer(answer);
    format::check(result);
    return result;
  } catch (const Error &error) {
    throw FieldError(answer.field, fmt::format("cannot be enforced: {}", error.what()));
  }
}

class CallFormats {
public:
  CallFormats(const Constraint &constraint, ToolSyntax syntax, std::vector<std::string> &omissions)
      : syntax(syntax),
        allowsMany(constraint.allowsManyCalls && text::callSyntax(syntax).allowsMany) {
    // One odd schema among an agent's many tools must not fail the request.
    const bool isForced = constraint.requiresCall && constraint.functions.size() == 1;
    for (const Json &function : constraint.functions) {
      const std::string_view name = text::textMember(function, "name");
      const text::CallFrame frame(syntax, name);
      std::vector<std::string> left;
      Json content;
      try {
        content = arguments(jsonMember(function, "parameters"), isForced ? nullptr : &left);
      } catch (const Error &error) {
        if (isForced)
          throw FieldError("tools", fmt::format("has '{}', whose parameters cannot be enforced: {}",
                                                printable(name), error.what()));
        left = {error.what()};
        content = arguments(Json::object(), nullptr);
      }
      for (const std::string &omission : left)
        omissions.push_back(fmt::format("not enforced for '{}', {}", printable(name), omission));
      calls.push_back(format::between(frame.head, std::move(content), frame.tail));
    }
  }

  /// At least one call, and nothing else.
  Json alone() const {
    return {{"type", "tags_with_separator"},
            {"tags", calls},
            {"separator", text::callSyntax(syntax).separator},
            {"at_least_one", true},
            {"stop_after_first", !allowsMany}};
  }

  Json amidText(std::string_view excluded) const {
    if (syntax == ToolSyntax::BareJson)
      return format::choice({alone(), format::regex(R"([^{\s][\s\S]*)")});
    return {{"type", "triggered_tags"},
            {"triggers", {text::callSyntax(syntax).tags.open}},
            {"tags", calls},
            {"excludes", format::freeText({excluded})["excludes"]},
            {"stop_after_first", !allowsMany}};
  }

private:
  Json arguments(const Json &parameters, std::vector<std::string> *omissions) const {
    const std::string_view style = text::callSyntax(syntax).valueStyle;
    const text::ArgumentLines *lines = text::callSyntax(syntax).lines;
    const Json none = {{"properties", Json::object()}};
    const Json schema = simplifySchema(
        parameters.is_null() ? none : parameters,
        {.isObject = true, .hasRawStrings = style != "json", .omissions = omissions});
    Json result = lines ? xmlArguments(schema, *lines) : format::value(schema, style);
    format::check(result);
    return result;
  }

  ToolSyntax syntax;
  bool allowsMany;
  format::List calls;
};

/// A call cannot start in a thought, so the model must close that first.
Json afterThought(Json rest, const Constraint &constraint, const text::ReplyFormat &reply) {
  const text::ThoughtMarkup &markup = reply.reasoning;
  if (reply.thought == text::Thought::Closed)
    return rest;
  const bool isOpen = reply.thought == text::Thought::Open;
  const std::string_view call =
      reply.callsFollowGrammar ? text::callSyntax(reply.tools).tags.open : "";
  Json thought = format::between(isOpen ? "" : markup.start(),
                                 format::freeText({markup.close, call}, constraint.reasoningBudget),
                                 fmt::format("{}{}", markup.close, markup.gap));
  return format::sequence({isOpen ? thought : format::optional(thought), std::move(rest)});
}

} // namespace

Json replyGrammar(const Constraint &constraint, text::ReplyFormat &reply,
                  std::vector<std::string> &omissions) {
  const auto isStrict = [](const Json &function) { return jsonMember(function, "strict") == true; };
  reply.answerFollowsGrammar = constraint.answer || constraint.requiresCall;
  reply.callsFollowGrammar =
      reply.tools != ToolSyntax::None && (reply.answerFollowsGrammar || constraint.isNarrowed ||
                                          std::ranges::any_of(constraint.functions, isStrict));
  const bool limitsThought = constraint.reasoningBudget && reply.thought != text::Thought::Closed;
  // Free text must not be a way into a thought that has no limit.
  const std::string_view opening =
      reply.thought == text::Thought::MayOpen ? reply.reasoning.open : "";

  // A continued answer has its head in the prompt.
  const bool hasBegun = reply.continuesMessage && reply.thought == text::Thought::Closed;
  const std::string_view head = hasBegun ? "" : reply.reasoning.answerHead;
  const auto headed = [&](Json answer) {
    return head.empty() ? answer : format::sequence({format::literal(head), std::move(answer)});
  };

  Json rest = constraint.answer ? headed(answerFormat(*constraint.answer)) : Json();
  // Free text among channels could call by any header, so it is kept to the final one.
  if (reply.channels && reply.callsFollowGrammar && !constraint.answer)
    rest = headed(format::freeText({reply.reasoning.close}));
  if (reply.callsFollowGrammar) {
    const CallFormats calls(constraint, reply.tools, omissions);
    rest = constraint.requiresCall ? calls.alone()
           : !rest.is_null()       ? format::choice({calls.alone(), std::move(rest)})
                                   : calls.amidText(opening);
  } else if (constraint.requiresCall) {
    throw FieldError("tool_choice", "needs a chat request");
  } else if (!constraint.answer) {
    if (!limitsThought)
      return nullptr;
    rest = format::freeText({opening});
  }
  return afterThought(std::move(rest), constraint, reply);
}

} // namespace mlxcel::constraint
