// Rewrites the result of `readMessages` into turns that a template accepts. A message's new form
// never depends on later turns, so that a conversation's next prompt starts as its last one did.
#pragma once

#include "runtime/text/ReplyFormat.h"
#include "runtime/text/chat/TemplateAbilities.h"

namespace mlxcel::text {

/// Only what any server does: parts become a string, and later system messages user messages, if
/// the template needs that.
Json fitLightly(Json messages, const TemplateAbilities &abilities);

/// So that the template neither refuses a message nor loses its text. Each `content` is a string.
Json fitTurns(Json messages, const TemplateAbilities &abilities);

/// With an empty description and no parameters, where it states none.
Json completeFunction(Json function);
/// The same for each function that a request offers.
Json completeFunctions(Json request);

/// For a template that does not show earlier calls. Writes them as text.
Json spellOutCalls(Json messages, ToolSyntax syntax);

/// For a template that cannot offer them. Describes `tools`, if there are any, in the system
/// message, and writes calls and results as text, all in the syntax `TaggedJson`.
Json spellOutTools(Json messages, const Json &tools);

/// A model that may either call or answer to a schema has to know of the schema. Otherwise it wants
/// prose, finds that ruled out, and calls again for ever.
Json describeAnswer(Json messages, const Json &schema);

} // namespace mlxcel::text
