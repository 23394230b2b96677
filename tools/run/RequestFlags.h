// The flags that make up a request.
#pragma once

#include "runtime/engine/Request.h"
#include "runtime/support/Json.h"
#include "tools/cli/Flags.h"

namespace mlxcel {

class Checkpoint;

/// A request with no prompt, from the sampler's flags, else from the checkpoint's defaults. Without
/// --seed each call draws a new one.
engine::Request requestDefaults(Settings settings, const Checkpoint &checkpoint);

/// Sets those of the sampler's flags that are not set yet, from a chat-completions body.
void addSamplerFields(Settings &settings, const Json &request);

/// Puts --system first in a chat-completions body that has no system message, and
/// --chat-template-kwargs under the body's own.
void addTemplateDefaults(Json &request, const Settings &settings);

} // namespace mlxcel
