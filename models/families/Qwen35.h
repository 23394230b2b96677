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

protected:
  struct DeltaNetSizes {
    explicit DeltaNetSizes(const Config &config);

    int64_t keys() const { return keyHeads * keySize; }
    int64_t values() const { return heads * valueSize; }
    int64_t channels() const { return 2 * keys() + values(); }

    int64_t keyHeads, heads, keySize, valueSize;
  };
  struct DeltaNetInputs {
    Tensor qkv, z, b, a;
    bool tiledHeads; // As in `ir::Recurrence`.
  };

  virtual DeltaNetInputs projectForDeltaNet(const Scope &w, const DeltaNetSizes &sizes,
                                            Tensor x) const;
  virtual Tensor feedForward(const Scope &w, Tensor x) const;

  static bool isRecurrent(const Scope &w, int64_t index);
  Tensor gatedDeltaNet(const Scope &w, Tensor x) const;
  Tensor gatedAttention(const Scope &w, Tensor x) const;

  Tensor (*outputGate)(Tensor) = ir::silu; // Of a Gated DeltaNet.
};

class Qwen35Moe : public Qwen35 {
public:
  using Qwen35::Qwen35;

protected:
  Tensor feedForward(const Scope &w, Tensor x) const override;
};

} // namespace mlxcel::models
