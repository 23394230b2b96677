#pragma once

#include "models/LanguageModel.h"
#include "models/layers/Attention.h"

namespace mlxcel::models {

class Qwen35 : public LanguageModel {
public:
  explicit Qwen35(Scope root);

  /// A family that reads these spellings besides the ones that every Qwen3.5 has.
  static Family family(Family own);

  Tensor layer(const Scope &w, int64_t index, Tensor x) override;
  Tensor block(const Scope &w, bool recurrent, Tensor x) const;

  Attention attention;

private:
  Tensor gatedAttention(const Scope &w, Tensor x) const;
  virtual Tensor feedForward(const Scope &w, Tensor x) const;
};

} // namespace mlxcel::models
