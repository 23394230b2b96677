// Turns an OpenAI request into a template's variables, bridging what clients send and what
// templates accept.
#pragma once

#include "runtime/support/Json.h"
#include "runtime/text/jinja/Value.h"

namespace mlxcel::text {

/// What a template accepts, found by trying it.
struct TemplateAbilities {
  bool readsParts = false;      // Content as a list of parts.
  bool readsLaterSystem = true; // A system message that is not the first message.
};

/// Whether it has tools, and `tool_choice` lets the model see them.
bool offersTools(const Json &request);

/// Every string of the request is marked as such, except the standard roles, from which some
/// templates build their control tokens.
jinja::Dict templateVariables(const Json &request, const TemplateAbilities &abilities);

} // namespace mlxcel::text
