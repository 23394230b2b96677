// The flags that make up a request.
#pragma once

#include "runtime/engine/FromSettings.h"
#include "runtime/engine/RequestSettings.h"
#include "runtime/support/Json.h"
#include "tools/cli/Flags.h"

namespace mlxcel {

/// Sets those of the sampler's flags that are not set yet, from a chat-completions body.
void addSamplerFields(Settings &settings, const Json &request);

/// Puts --json-schema, --regex or --grammar in a body, in place of its own `response_format`.
void addConstraintFlags(Json &request, const Settings &settings);

/// `engine::constrain`, with errors that name the flag.
void constrainReply(engine::Request &request, const engine::Model &model, const Json &body,
                    text::ChatPrompt *chat, const Settings &settings);

} // namespace mlxcel
