#include "models/LanguageModel.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/support/Error.h"

namespace mlxcel::models {

/// What Gemma's sparse configs mean by leaving it out. The engine cuts it to what fits.
constexpr int64_t DefaultContext = 131072;
constexpr const char *Wrappers[] = {"", "language_model."};

LanguageModel::LanguageModel(Scope root)
    : model(std::move(root)), hiddenSize(model.config.size("hidden_size")),
      // A GGUF counts its multi-token prediction head as a layer.
      layers(model.config.size("num_hidden_layers", model.config.layerTypeCount()) -
             model.config.count("nextn_predict_layers", 0)),
      context(model.config.size("max_position_embeddings", DefaultContext)) {
  if (layers < 1)
    model.config.refuse("nextn_predict_layers", "fewer than there are layers");
}

// The table decides, as configs do not always count its padding.
int64_t LanguageModel::vocabulary() const { return model.get("embed_tokens").rows(); }

Tensor LanguageModel::lookUpTokens() const {
  model.locate("embed_tokens");
  return gather(model.matrix("embed_tokens", vocabulary(), hiddenSize));
}

Tensor LanguageModel::embed() { return lookUpTokens(); }

std::optional<Scope> LanguageModel::untiedHead() const {
  for (const char *wrapper : Wrappers)
    if (Scope outer = model.at(wrapper, ""); outer.has("lm_head"))
      return outer;
  if (!model.config.flag("tie_word_embeddings", true))
    fail("{}: the tensor lm_head is missing, though tie_word_embeddings is false",
         model.checkpoint().path().string());
  return {};
}

Tensor LanguageModel::logits(Tensor hidden) {
  if (const std::optional<Scope> outer = untiedHead())
    return outer->linear("lm_head", vocabulary(), hidden);
  model.locate("lm_head");
  Tensor result = matmul(model.matrix("embed_tokens", vocabulary(), hiddenSize), hidden);
  for (const char *wrapper : Wrappers) // A tied head may still have a bias of its own.
    result = model.at(wrapper, "").addBias("lm_head", result);
  return result;
}

Tensor LanguageModel::cutLogits(Tensor hidden, int64_t cut) const {
  const std::optional<Scope> outer = untiedHead();
  const Scope &owner = outer ? *outer : model;
  const char *name = outer ? "lm_head" : "embed_tokens";
  model.locate("cut_head");
  const ir::Weight first = owner.matrices(name, {{cut}, {vocabulary() - cut}}, hiddenSize).front();
  return extendHead(matmul(first, hidden), owner.matrix(name, vocabulary(), hiddenSize), hidden);
}

} // namespace mlxcel::models
