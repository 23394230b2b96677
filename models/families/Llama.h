#pragma once

#include "models/LanguageModel.h"
#include "models/layers/Attention.h"

namespace mlxcel::models {

/// Also the base of the families that change only its attention or its MLP.
class Llama : public LanguageModel {
public:
  using LanguageModel::LanguageModel;

  /// A family that reads Llama's spellings besides its own.
  static Family family(Family own);

  Tensor layer(const Scope &w, int64_t index, Tensor x) override;
  virtual Attention attentionOf(const Scope &w, int64_t index) const;
  virtual Tensor feedForward(const Scope &w, Tensor x) const;

protected:
  Rope::Defaults ropeDefaults;
};

} // namespace mlxcel::models
