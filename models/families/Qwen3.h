#pragma once

#include "models/LanguageModel.h"
#include "models/layers/Attention.h"

namespace mlxcel::models {

class Qwen3 : public LanguageModel {
public:
  using LanguageModel::LanguageModel;

  Tensor layer(const Scope &w, int64_t index, Tensor x) override;
  Attention attentionOf(const Scope &w, int64_t index) const;
};

} // namespace mlxcel::models
