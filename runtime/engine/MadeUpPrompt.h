// Prompts for timing and checking kernels. They are the same in every run of every build.
#pragma once

#include "runtime/engine/Engine.h"

namespace mlxcel::engine {

Prompt madeUpPrompt(int tokens, int vocabulary, int seed = 0);

/// Brings an empty sequence to this length.
void prefillMadeUpPrompt(Engine &engine, Sequence sequence, int length);

} // namespace mlxcel::engine
