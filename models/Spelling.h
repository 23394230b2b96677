// Model files name config keys and tensors as Hugging Face does. Spellings give the other formats'.
#pragma once

#include <span>
#include <string_view>

namespace mlxcel::models {

/// A tensor's names are relative to its layer and lack ".weight". A GGUF's keys lack their
/// architecture.
struct Spelling {
  std::string_view name;
  std::string_view gguf;
  std::string_view mlx;    // Or any second name that safetensors files use.
  std::string_view ollama; // Or any second name that GGUFs use.
  /// What the family's own safetensors call something that the shared layers know as `name`.
  std::string_view own;
};

/// By the family's own spellings, then by those that families share. Else `name` is the same in
/// every format. The result's `name` is that of the family's safetensors.
Spelling spellKey(std::string_view name, std::span<const Spelling> own);
Spelling spellTensor(std::string_view name, std::span<const Spelling> own);

} // namespace mlxcel::models
