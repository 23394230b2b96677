#pragma once

#include "models/families/Llama.h"

namespace mlxcel::models {

class Granite : public Llama {
public:
  using Llama::Llama;

  static Family family(Family own);

  Tensor embed() override;
  Tensor layer(const Scope &w, int64_t index, Tensor x) override;
  Tensor logits(Tensor hidden) override;
  Attention attentionOf(const Scope &w, int64_t index) const override;

protected:
  /// What a layer does before its MLP.
  virtual Tensor mix(const Scope &w, int64_t index, Tensor x) const;
};

} // namespace mlxcel::models
