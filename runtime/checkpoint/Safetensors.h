#pragma once

#include "runtime/checkpoint/TensorTable.h"

#include <set>

namespace mlxcel {

constexpr std::string_view SafetensorsIndex = "model.safetensors.index.json";

/// The files that an index names.
std::set<std::string> readShardIndex(const Path &index);

/// Which of a folder's or a repository's files hold the model. `indexed` is what its index names,
/// if it has one. Fails, naming `place`, when a shard is missing.
std::vector<std::string> chooseShards(const std::set<std::string> &present,
                                      const std::set<std::string> &indexed, const Path &place);

/// Adds the tensors of a Hugging Face or MLX folder.
void readSafetensors(const Path &folder, const Json &config, TensorTable &table);

/// A weight's name less `.weight`, under which its scales and its settings are found.
std::string layerOf(const std::string &tensor);

} // namespace mlxcel
