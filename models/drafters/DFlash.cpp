// DFlash: Qwen3 layers that fill in a block of masked tokens at once. Their caches hold, in place
// of their own past, a projection of some of the model's residual streams.
#include "models/drafters/DFlash.h"

#include "runtime/plan/Drafting.h"
#include "runtime/support/Error.h"

namespace mlxcel::models {
namespace {

/// Every row of a block is given the block's end as its own, and a window is counted back from
/// there. So the window is longer by a block, and a mask cuts it to what each row sees.
class BlockLayers : public Qwen3 {
public:
  using Qwen3::Qwen3;

  Attention attentionOf(const Scope &w, int64_t index) const override {
    Attention attention = Qwen3::attentionOf(w, index);
    const bool slides = isWindowed(w.config, index, /*period=*/1);
    const bool isCausal = w.config.flag("is_causal", slides);
    const int window = slides ? int(w.config.size("sliding_window")) : 0;
    attention.window = slides ? window + w.config.with("dflash_config").size("block_size") - 1 : 0;
    if (slides || isCausal)
      attention.hooks.mask = [=](ir::Pair pair) {
        const ir::Condition isNotFarAhead = pair.key - pair.query < (isCausal ? 1 : window);
        return slides ? isNotFarAhead && pair.query - pair.key < window : isNotFarAhead;
      };
    return attention;
  }
};

} // namespace

DFlash::DFlash(const Source &target, const Checkpoint &checkpoint)
    : Drafter(target, {checkpoint, 1, Qwen3Family}), config(own.config().with("dflash_config")),
      taps(config.numbers("target_layer_ids")) {
  if (taps.empty())
    misfit("its config has no dflash_config.target_layer_ids, so it is no DFlash checkpoint");
  expectEqual("hidden size", config.size("hidden_size"), target.config().size("hidden_size"));
}

Tensor DFlash::observe(std::span<const Tensor> residuals, Tensor) const {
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

void DFlash::buildEntries(IrModule &module) const {
  buildContext(module);
  buildBlock(module);
}

void DFlash::buildContext(IrModule &module) const {
  ir::Builder builder(module, DraftContextEntry);
  const BlockLayers network(own.scope(builder));
  const Scope &model = network.model;
  const Tensor seen = builder.input(DraftInputBuffer, std::ssize(taps) * network.hiddenSize);
  const Tensor context = model.norm("hidden_norm", model.linear("fc", network.hiddenSize, seen));
  for (int64_t index = 0; index < network.layers; ++index) {
    const Scope w = model.layer(index);
    network.attentionOf(w, index).remember(w, context);
  }
}

void DFlash::buildBlock(IrModule &module) const {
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

  BlockLayers network(own.scope(builder));
  fillBlock(network, *trunk);
}

void DFlash::fillBlock(Qwen3 &network, LanguageModel &trunk) const {
  Tensor x = trunk.embed();
  for (int64_t index = 0; index < network.layers; ++index)
    x = network.layer(network.model.layer(index), index, x);
  network.model.builder().propose(trunk.logits(network.finalNorm(x)));
}

std::unique_ptr<Drafter> makeDFlash(const Source &target, const Checkpoint &checkpoint) {
  return std::make_unique<DFlash>(target, checkpoint);
}

} // namespace mlxcel::models
