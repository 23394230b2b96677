// Reads an OpenAI chat request, in all the spellings that clients have for it.
#pragma once

#include "runtime/support/Json.h"
#include "runtime/text/jinja/Value.h"

namespace mlxcel::text {

/// Whether it has tools, and `tool_choice` lets the model see them.
bool offersTools(const Json &request);

/// The schema in its `response_format`, nested as for a chat or flat. Null if there is none.
const Json &answerSchema(const Json &request);

/// The request's messages, checked, in the one spelling that templates know. Each has a `content`,
/// which is a string or a list of text parts, and each call's arguments are an object.
Json readMessages(const Json &request);

/// Of such a message. Parts are joined by newlines.
std::string contentText(const Json &message);

/// Every string of the request is marked as such, except the standard roles, from which some
/// templates build their control tokens. The last variable of a name counts.
jinja::Dict templateVariables(const Json &request, const Json &messages);

} // namespace mlxcel::text
