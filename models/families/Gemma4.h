#pragma once

#include "models/LanguageModel.h"
#include "models/layers/Attention.h"

namespace mlxcel::models {

class Gemma4 : public LanguageModel {
public:
  explicit Gemma4(Scope root);

  Tensor embed() override;
  Tensor layer(const Scope &w, int64_t index, Tensor x) override;
  Tensor logits(Tensor hidden) override;

  Attention attentionOf(const Config &config, int64_t index) const;

  /// The layers from here on have no keys or values of their own.
  int64_t firstShared;
  /// What they read instead: the newest cache without a window, and the newest with one.
  ir::State globalCache, localCache;

private:
  Tensor selfAttention(const Scope &w, int64_t index, Tensor x);
  Tensor feedForward(const Scope &w, int64_t index, Tensor x) const;
  Tensor readPerLayerInputs(Tensor embedded) const;

  int64_t perLayerSize;
  Tensor perLayerInputs;
};

} // namespace mlxcel::models
