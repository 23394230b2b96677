// The flags that make up a request.
#pragma once

#include "runtime/engine/RequestSettings.h"
#include "runtime/support/Json.h"
#include "tools/cli/Flags.h"

namespace mlxcel {

class Checkpoint;

namespace engine {
class Model;
} // namespace engine

/// A request with no prompt, from the sampler's flags, else from the checkpoint's defaults. Without
/// --seed each call draws a new one.
engine::Request requestDefaults(Settings settings, const Checkpoint &checkpoint);

/// Sets those of the sampler's flags that are not set yet, from a chat-completions body.
void addSamplerFields(Settings &settings, const Json &request);

/// Puts --system first in a chat-completions body that has no system message, and
/// --chat-template-kwargs under the body's own.
void addTemplateDefaults(Json &request, const Settings &settings);

/// Puts --json-schema, --regex or --grammar in a body, in place of its own `response_format`.
void addConstraintFlags(Json &request, const Settings &settings);

/// `engine::constrain`, with errors that name the flag.
void constrainReply(engine::Request &request, const engine::Model &model, const Json &body,
                    text::ChatPrompt *chat, const Settings &settings);

} // namespace mlxcel
