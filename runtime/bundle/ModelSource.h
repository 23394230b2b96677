// From what the user calls a model to a checkpoint on this machine.
#pragma once

#include "runtime/settings/ModelFile.h"

namespace mlxcel {

struct ModelSource {
  Path checkpoint;        // Absolute, for `Checkpoint`. Already quantised, if that was asked for.
  std::string name;       // "SmolLM2-135M-Instruct": safe as a file name.
  ModelSettings settings; // `source`, and what a model.toml or Ollama's store says.
  Path mmproj;            // A GGUF's vision tower: see Mmproj.h.
};

struct ResolveOptions {
  bool tokenizerOnly = false; // Fetch no safetensors, and quantise nothing.
  std::string quantize;       // --quantize, which beats the file's.
  std::string revision;       // Of a hub id that is not in a file.
  bool isDrafter = false;     // Its architecture need not be a family's.
};

/// `model` is a model.toml, a checkpoint folder, a .gguf file, a hub id, a pasted hub URL,
/// `ollama:NAME:TAG` or a unique part of a downloaded model's name.
/// Downloads and quantises what is not yet cached.
ModelSource resolveModel(std::string_view model, const ResolveOptions &options = {});

} // namespace mlxcel
