// What settings ask of the engine, whether they came as flags or through the C API.
#pragma once

#include "runtime/engine/Model.h"
#include "runtime/settings/Settings.h"

namespace mlxcel {

/// Finds or fetches `model`, and puts its model.toml's defaults under `settings`.
LocatedModel locateWithDefaults(Settings &settings, bool tokenizerOnly = false);

/// Call it once the model is located. With `draftsByDefault` a head inside the checkpoint is used
/// unasked.
engine::LoadOptions loadOptions(const Settings &settings, bool draftsByDefault = false);
/// For a model that answers several callers at once.
engine::LoadOptions servingOptions(const Settings &settings);

/// A request with no prompt, from the sampler's flags, else from the checkpoint's defaults. Without
/// --seed each call draws a new one.
engine::Request requestDefaults(Settings settings, const Checkpoint &checkpoint);

/// Puts --system first in a chat-completions body that has no system message, and
/// --chat-template-kwargs under the body's own.
void addTemplateDefaults(Json &request, const Settings &settings);

} // namespace mlxcel
