// DFlash: Qwen3 layers that fill in a block of masked tokens at once. Their caches hold, in place
// of their own past, a projection of some of the model's residual streams.
#include "models/drafters/Drafter.h"
#include "models/families/Qwen3.h"
#include "runtime/plan/Drafting.h"
#include "runtime/support/Error.h"

namespace mlxcel::models {
namespace {

class DFlash : public Drafter {
public:
  DFlash(const Source &target, const Source &own)
      : Drafter(target, own), config(own.config().with("dflash_config")),
        taps(config.numbers("target_layer_ids")) {
    if (taps.empty())
      misfit("its config has no dflash_config.target_layer_ids, so it is no DFlash checkpoint");
    expectEqual("hidden size", config.size("hidden_size"), target.config().size("hidden_size"));
  }

  Tensor observe(std::span<const Tensor> residuals, Tensor) const override {
    const int64_t layers = std::ssize(residuals);
    expectEqual("number of target layers", config.size("num_target_layers", layers), layers);
    std::vector<Tensor> parts;
    for (const double tap : taps) {
      if (!(tap >= 0 && tap < layers))
        misfit(fmt::format("it reads layer {}, and the model has {} layers", tap, layers));
      parts.push_back(residuals[static_cast<size_t>(tap)]);
    }
    return ir::concat(parts);
  }

  void buildEntries(IrModule &module) const override {
    buildContext(module);
    buildBlock(module);
  }

private:
  void buildContext(IrModule &module) const {
    ir::Builder builder(module, DraftContextEntry);
    const Qwen3 network(own.scope(builder));
    const Scope &model = network.model;
    const Tensor seen = builder.input(DraftInputBuffer, std::ssize(taps) * network.hiddenSize);
    const Tensor context = model.norm("hidden_norm", model.linear("fc", network.hiddenSize, seen));
    for (int64_t index = 0; index < network.layers; ++index) {
      const Scope w = model.layer(index);
      network.attentionOf(w, index).remember(w, context);
    }
  }

  void buildBlock(IrModule &module) const {
    ir::Builder builder(module, DraftEntry);
    const std::unique_ptr<LanguageModel> trunk = target.languageModel(builder);
    const int64_t vocabulary = trunk->vocabulary(), mask = config.count("mask_token_id");
    expectEqual("vocabulary", config.size("vocab_size", vocabulary), vocabulary);
    if (mask >= vocabulary)
      misfit(fmt::format("its mask token is {}, and the model has {} tokens", mask, vocabulary));
    if (config.size("block_size") < 2)
      config.refuse("block_size", "at least 2");
    builder.setProperty(DraftStyleProperty, static_cast<int64_t>(DraftStyle::Block));
    builder.setProperty(DraftLimitProperty, config.size("block_size") - 1);
    builder.setProperty(DraftMaskProperty, mask);

    Qwen3 network(own.scope(builder));
    Tensor x = trunk->embed();
    for (int64_t index = 0; index < network.layers; ++index)
      x = network.layer(network.model.layer(index), index, x);
    builder.sample(trunk->logits(network.finalNorm(x)), /*greedy=*/true);
  }

  Config config;
  std::vector<double> taps;
};

} // namespace

std::unique_ptr<Drafter> makeDFlash(const Source &target, const Checkpoint &checkpoint) {
  return std::make_unique<DFlash>(target, Source{checkpoint, 1, Qwen3Family});
}

} // namespace mlxcel::models
