#pragma once

#include "models/families/Llama.h"

namespace mlxcel::models {

class Qwen2 : public Llama {
public:
  using Llama::Llama;

  Attention attentionOf(const Scope &w, int64_t index) const override;
};

class Qwen3 : public Qwen2 {
public:
  using Qwen2::Qwen2;

  Attention attentionOf(const Scope &w, int64_t index) const override;
};

} // namespace mlxcel::models
