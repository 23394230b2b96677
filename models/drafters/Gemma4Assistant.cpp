// Gemma 4's assistant: a few narrow Gemma 4 layers with no keys or values of their own, which
// attend to the model's caches. Its head scores every token. The checkpoint's clusters of tokens
// only approximate that, so they are not read.
#include "models/drafters/Drafter.h"
#include "models/families/Gemma4.h"
#include "runtime/plan/Drafting.h"
#include "runtime/support/Error.h"

namespace mlxcel::models {
namespace {

class Gemma4Assistant : public Drafter {
public:
  Gemma4Assistant(const Source &target, const Source &own) : Drafter(target, own) {
    if (&target.family != &Gemma4Family)
      misfit(fmt::format("it assists a gemma4 model, and the model is a {}",
                         modelType(target.checkpoint)));
    expectEqual("backbone hidden size", own.config().size("backbone_hidden_size"),
                target.config().size("hidden_size"));
  }

  void buildEntries(IrModule &module) const override {
    ir::Builder builder(module, DraftEntry);
    builder.setProperty(DraftStyleProperty, static_cast<int64_t>(DraftStyle::Borrowed));
    Gemma4 trunk(target.scope(builder)), network(own.scope(builder));
    expectEqual("vocabulary", network.vocabulary(), trunk.vocabulary());
    network.firstShared = 0;

    const Scope outer = network.model.at("", "");
    const Tensor state = builder.input(DraftInputBuffer, trunk.hiddenSize);
    Tensor x =
        outer.linear("pre_projection", network.hiddenSize, ir::concat({trunk.embed(), state}));
    for (int64_t index = 0; index < network.layers; ++index) {
      const Scope w = network.model.layer(index);
      const Attention attention = network.attentionOf(w.config, index);
      ir::State &cache = attention.window ? network.localCache : network.globalCache;
      if (!cache)
        cache = borrowCache(trunk, attention);
      x = network.layer(w, index, x);
    }
    x = network.finalNorm(x);
    builder.output(DraftOutputBuffer, outer.linear("post_projection", trunk.hiddenSize, x));
    builder.propose(network.logits(x));
  }

private:
  /// That of the model's last layer of the same kind that has one.
  ir::State borrowCache(const Gemma4 &trunk, const Attention &reader) const {
    for (int64_t index = trunk.firstShared - 1; index >= 0; --index) {
      const Scope w = trunk.model.layer(index);
      const Attention owner = trunk.attentionOf(w.config, index);
      if ((owner.window == 0) != (reader.window == 0))
        continue;
      expectEqual("head size", reader.headSize, owner.headSize);
      expectEqual("number of KV heads", reader.kvHeads, owner.kvHeads);
      expectEqual("window", reader.window, owner.window);
      return owner.cache(w);
    }
    misfit("it has a layer with a window, and the model has none");
  }
};

} // namespace

std::unique_ptr<Drafter> makeGemma4Assistant(const Source &target, const Checkpoint &checkpoint) {
  return std::make_unique<Gemma4Assistant>(target, Source{checkpoint, 1, Gemma4Family});
}

} // namespace mlxcel::models
