// The models that Ollama has pulled. Its store is only read:
//   manifests/HOST/NAMESPACE/NAME/TAG   a model's layers, each with a type and a digest
//   blobs/sha256-DIGEST                 a layer's bytes
#pragma once

#include "runtime/support/File.h"

namespace mlxcel {

struct OllamaModel {
  std::string name; // "NAME-TAG"
  Path weights;     // A GGUF.
  Path projector;   // Its mmproj file. Empty when it has none.
  Path parameters;  // JSON. Empty when it has none.
};

/// Whether it starts with "ollama:".
bool isOllamaName(std::string_view model);

/// `model` is `ollama:[[HOST/]NAMESPACE/]NAME[:TAG]`, as `ollama list` shows it after the prefix.
OllamaModel findOllamaModel(std::string_view model);

} // namespace mlxcel
