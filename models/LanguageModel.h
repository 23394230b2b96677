// What a family's file defines: the equations of a language model, a step at a time.
#pragma once

#include "models/Scope.h"

#include <memory>

namespace mlxcel::models {

/// logits(finalNorm(layer(... layer(embed())))). One of these builds into one entry.
class LanguageModel {
public:
  explicit LanguageModel(Scope root);
  virtual ~LanguageModel() = default;

  virtual Tensor embed();
  /// Layers are built in order. `w` is `model.layer(index)`.
  virtual Tensor layer(const Scope &w, int64_t index, Tensor x) = 0;
  virtual Tensor finalNorm(Tensor x) const { return model.norm("norm", x); }
  virtual Tensor logits(Tensor hidden);

  int64_t vocabulary() const;
  /// For a drafter: the head's product for the first `cut` tokens and for those of the text.
  Tensor cutLogits(Tensor hidden, int64_t cut) const;
  /// The embedding's row for each token, unscaled.
  Tensor lookUpTokens() const;

  Scope model;
  int64_t hiddenSize;
  int64_t layers;
  int64_t context;
  /// Set by a family whose rows see the whole of their picture: the most that one has.
  int64_t wholePictureRows = 0;

private:
  /// The scope that has the tensor `lm_head`, unless the head is the embedding.
  std::optional<Scope> untiedHead() const;
};

struct Family {
  std::vector<Spelling> keys, tensors;
  /// Tensors of a layer that published files hold even where the model has no use for them.
  std::vector<std::string_view> spareTensors;
  std::unique_ptr<LanguageModel> (*make)(Scope root);
};

template <typename FamilyModel>
std::unique_ptr<LanguageModel> make(Scope root) {
  return std::make_unique<FamilyModel>(std::move(root));
}

#define FAMILY(Name, ...) extern const Family Name##Family;
#include "catalog/Families.def"
#undef FAMILY

/// Null when none reads its architecture.
const Family *familyOf(const Checkpoint &checkpoint);

/// A checkpoint and the family that reads it.
struct Source {
  const Checkpoint &checkpoint;
  int index; // Among the plan's checkpoints.
  const Family &family;
  bool readsImages = false;

  Config config() const { return {checkpoint, family.keys}; }
  Scope scope(ir::Builder &builder) const {
    Scope root(builder, checkpoint, index, config(), family.tensors);
    root.readsImages = readsImages;
    return root;
  }
  std::unique_ptr<LanguageModel> languageModel(ir::Builder &builder) const {
    return family.make(scope(builder));
  }
};

} // namespace mlxcel::models
