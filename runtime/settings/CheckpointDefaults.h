#pragma once

#include "runtime/settings/ModelFile.h"

namespace mlxcel {

class Checkpoint;

/// The settings that generation_config.json or a GGUF's `general.sampling.*` gives.
RunSettings samplingDefaults(const Checkpoint &checkpoint);

/// The same from the parameters that Ollama stores beside a model.
RunSettings ollamaDefaults(const Path &parameters);

} // namespace mlxcel
