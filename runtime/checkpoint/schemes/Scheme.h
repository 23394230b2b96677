// What a config says of its checkpoint's quantisation. The tensors say most: a layer's names and
// types tell its format. The config adds what they cannot, and shows early what cannot be run.
#pragma once

#include "runtime/support/Json.h"

#include <set>

namespace mlxcel {

/// ModelOpt's own description, beside config.json.
constexpr std::string_view ModelOptConfig = "hf_quant_config.json";

struct Scheme {
  /// Whose conventions a `qweight` follows.
  enum class Packing { Unknown, Gptq, Awq };

  const Json *settings = nullptr; // Within the config. They may be null.
  Packing packing = Packing::Unknown;
  bool zerosAreLessOne = false;
  bool mayShuffleColumns = true; // By a `g_idx`, in some layer.
  /// Every size of a group or a block that it names, and every width of integer weights.
  std::set<int64_t> blockSizes, integerBits;
};

/// `folder` holds the checkpoint's small files. Fails, naming `place`, on a scheme that cannot be
/// run as it is.
Scheme readScheme(const Json &config, const Path &folder, const Path &place);

} // namespace mlxcel
