#include "runtime/constraint/Constraint.h"

#include "runtime/support/Text.h"
#include "runtime/text/JsonFields.h"
#include "runtime/text/calls/ValueSchema.h"
#include "runtime/text/chat/ChatRequest.h"

namespace mlxcel::constraint {
namespace {

using Answer = Constraint::Answer;
using text::textMember;

/// llama.cpp's, and vLLM's older ones.
constexpr std::pair<const char *, Answer::Kind> AnswerFields[] = {
    {"json_schema", Answer::Schema},     {"grammar", Answer::Grammar},
    {"guided_json", Answer::Schema},     {"guided_regex", Answer::Regex},
    {"guided_grammar", Answer::Grammar}, {"guided_choice", Answer::Choice}};
/// The members of vLLM's `structured_outputs`.
constexpr std::pair<const char *, Answer::Kind> StructuredFields[] = {{"json", Answer::Schema},
                                                                      {"regex", Answer::Regex},
                                                                      {"grammar", Answer::Grammar},
                                                                      {"choice", Answer::Choice}};

Json anyObject() { return {{"type", "object"}}; }

/// The schema that it asks for, or null.
Json readResponseFormat(const Json &body) {
  const Json &format = jsonMember(body, "response_format");
  const std::string_view type = textMember(format, "type");
  if (format.is_null() || type == "text")
    return nullptr;
  const Json &schema = text::answerSchema(body);
  if (type == "json_object")
    return schema.is_null() ? anyObject() : schema;
  if (type != "json_schema")
    throw FieldError("response_format",
                     "must have the type 'text', 'json_object' or 'json_schema'");
  if (schema.is_null())
    throw FieldError("response_format", "has no 'json_schema.schema'");
  return schema;
}

std::optional<Answer> readAnswer(const Json &body) {
  std::optional<Answer> answer;
  const auto add = [&](Answer::Kind kind, const Json &source, const char *field) {
    if (source.is_null() || (source.is_string() && source.get<std::string_view>().empty()))
      return;
    if (answer)
      throw FieldError(field, fmt::format("cannot be given beside '{}'", answer->field));
    answer = {kind, source, field};
  };
  add(Answer::Schema, readResponseFormat(body), "response_format");
  for (const auto &[field, kind] : AnswerFields)
    add(kind, jsonMember(body, field), field);
  const Json &structured = jsonMember(body, "structured_outputs");
  for (const auto &[member, kind] : StructuredFields)
    add(kind, jsonMember(structured, member), "structured_outputs");
  if (jsonMember(structured, "json_object") == true)
    add(Answer::Schema, anyObject(), "structured_outputs");
  if (!structured.empty() && (!answer || answer->field != "structured_outputs"))
    throw FieldError("structured_outputs", "needs 'json', 'regex', 'choice' or 'grammar'");
  return answer;
}

const Json &namedFunction(const Json &choice, const Json &tools) {
  const std::string_view name = textMember(jsonMember(choice, "function"), "name");
  const Json &function = text::findFunction(tools, name);
  if (name.empty())
    throw FieldError("tool_choice", "must be 'auto', 'none', 'required', or name a function");
  if (function.is_null())
    throw FieldError("tool_choice",
                     fmt::format("names '{}', which is not in 'tools'", printable(name)));
  return function;
}

} // namespace

Constraint::Constraint(const Json &body) : answer(readAnswer(body)) {
  const Json &choice = jsonMember(body, "tool_choice"), &tools = jsonMember(body, "tools");
  allowsManyCalls = jsonMember(body, "parallel_tool_calls") != false;
  if (choice == "none")
    return;
  if (const Json &allowed = jsonMember(choice, "allowed_tools"); !allowed.is_null()) {
    requiresCall = textMember(allowed, "mode") == "required";
    for (const Json &each : jsonMember(allowed, "tools"))
      functions.push_back(namedFunction(each, tools));
    isNarrowed = true;
  } else if (choice.is_null() || choice == "auto" || choice == "required") {
    requiresCall = choice == "required";
    for (const Json &tool : tools)
      functions.push_back(jsonMember(tool, "function"));
  } else {
    functions.push_back(namedFunction(choice, tools));
    requiresCall = true;
    allowsManyCalls = false;
  }
  if (functions.empty() && (requiresCall || isNarrowed))
    throw FieldError("tool_choice", "needs at least one tool");
}

std::vector<std::string> Constraint::fields() {
  std::vector<std::string> names{"response_format", "structured_outputs", "tool_choice"};
  for (const auto &[field, kind] : AnswerFields)
    names.emplace_back(field);
  return names;
}

} // namespace mlxcel::constraint
