// What a weight is for, as far as that decides how many bits it needs.
#pragma once

#include <string>

namespace mlxcel {

enum class WeightRole {
  Exact, // Norms, biases, convolutions, routers, and the towers for images and sound.
  Values,
  Vocabulary, // The embedding and the head.
  Keys,
  FeedForwardOutput,
  MixerOutput, // Of attention, or of a recurrence.
  Other,
};

/// By the tensor's name, in safetensors' spelling or in GGUF's.
WeightRole weightRoleOf(const std::string &tensor);

} // namespace mlxcel
