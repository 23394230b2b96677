// Checkpoints that tests make up, edit and write in any format.
#pragma once

#include "runtime/checkpoint/Checkpoint.h"
#include "tests/reference/Table.h"

#include <map>

namespace mlxcel::reference {

struct SyntheticTensor {
  std::vector<int64_t> shape;
  Format format;
  /// Of a float tensor. A quantised one is written as random blocks, with values near
  /// 1 / sqrt(columns).
  std::vector<float> values;
  std::string ggufName;          // If it differs.
  std::vector<int64_t> integers; // Of a tensor of those.
};

/// mean + spread * k / 128, with k from -128 to 127 decided by the name and the index alone.
/// twin_models.py draws the same values.
std::vector<float> drawValues(std::string_view name, int64_t count, float mean, float spread);

struct Synthetic {
  std::string config = "{}"; // config.json, or a GGUF's metadata.
  std::map<std::string, SyntheticTensor> tensors;

  /// A JSON merge patch: null removes a key.
  Synthetic &patch(std::string_view json);

  /// Stores each routed expert's gate, up and down as tensors of their own.
  Synthetic &unstackExperts();

  /// Each call writes to a new place, which lasts as long as the process.
  std::unique_ptr<Checkpoint> writeFolder() const;
  std::unique_ptr<Checkpoint> writeGguf() const;
};

/// A tiny model with awkward sizes, and what transformers makes of it. See make_twins.py.
struct Twin {
  Synthetic checkpoint;
  std::vector<int> tokens;
  Table logits; // At the last few positions. A drafter has those of its last drafts, or none.
  /// What a drafter proposes for "qwen3_deep", by the position of the anchor among `tokens`.
  std::map<int, std::vector<int>> drafts;
};

inline const std::vector<std::string> TwinModels = {"llama",
                                                    "llama_biased",
                                                    "qwen3",
                                                    "qwen3_5",
                                                    "qwen3_5_moe",
                                                    "exaone4",
                                                    "exaone4_sliding",
                                                    "granite",
                                                    "granite_moe",
                                                    "gemma3",
                                                    "gemma4",
                                                    "gemma4_moe",
                                                    "granite_dense",
                                                    "mistral",
                                                    "ministral3",
                                                    "phi3",
                                                    "phi3_long",
                                                    "smollm3",
                                                    "qwen2",
                                                    "qwen3_moe",
                                                    "qwen3_next",
                                                    "lfm2",
                                                    "nemotron_h",
                                                    "nemotron_h_moe",
                                                    "nemotron_h_latent",
                                                    "muse_glimmer",
                                                    "gpt_oss",
                                                    "glm4_moe",
                                                    "glm4_moe_lite",
                                                    "glm4_moe_lite_plain",
                                                    "qwen4",
                                                    "qwen4_moe",
                                                    "qwen4_exp"};

/// One of `TwinModels`, "qwen3_deep", or a drafter of make_twins.py or twin_drafters.py.
Twin loadTwin(const std::string &name);

} // namespace mlxcel::reference
