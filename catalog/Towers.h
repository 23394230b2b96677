// Which vision tower a checkpoint holds, and which language models it can serve.
#pragma once

#include <cstdint>
#include <optional>

namespace mlxcel {

class Checkpoint;

enum class TowerKind : uint8_t { Qwen, Gemma3, Gemma4, Gemma4Unified, Idefics3 };

/// That of a multimodal folder or of an `mmproj` GGUF. None if it has none that can be read.
std::optional<TowerKind> towerOf(const Checkpoint &checkpoint);

/// Whether it is a GGUF of an architecture that has towers, which then lie in an `mmproj` file.
bool takesMmproj(const Checkpoint &model);

/// An `Error` unless `mmproj` holds a tower for this GGUF's architecture and width.
void checkMmproj(const Checkpoint &model, const Checkpoint &mmproj);

} // namespace mlxcel
