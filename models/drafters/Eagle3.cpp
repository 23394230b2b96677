// EAGLE-3: a Llama layer that takes the next token beside a state, which is first a projection of a
// few of the model's residual streams and then its own output. Its head may know only some tokens.
//
// Three trainers publish it: its authors' code, SpecForge and speculators. The last has the layers'
// config in `transformer_layer_config`, and calls the first layer `layers.0`, not `midlayer`.
#include "catalog/Drafters.h"
#include "models/drafters/Drafter.h"
#include "models/families/Llama.h"
#include "runtime/plan/Drafting.h"
#include "runtime/support/Error.h"

#include <algorithm>

namespace mlxcel::models {
namespace {

class Network : public Llama {
public:
  using Llama::Llama;

  Attention attentionOf(const Scope &w, int64_t index) const override {
    Attention attention = Llama::attentionOf(w, index);
    attention.headNorms = w.has("self_attn.q_norm");
    if (isWindowed(w.config, index, /*period=*/1))
      attention.window = w.config.size("sliding_window");
    return attention;
  }

  /// From a state to the next. With `onlyRemembers` it stops once every layer's cache is written.
  Tensor run(Tensor embedding, Tensor x, bool onlyRemembers) const {
    for (int64_t index = 0; index < layers; ++index) {
      const Scope w = layerAt(index);
      Tensor input = w.norm(index == 0 ? "hidden_norm" : "input_layernorm", x);
      if (index == 0) {
        x = model.config.flag("norm_before_residual", false) ? input : x;
        input = ir::concat({w.norm("input_layernorm", embedding), input});
      }
      const Attention attention = attentionOf(w, index);
      if (onlyRemembers && index == layers - 1) {
        attention.remember(w, input);
        return {};
      }
      const auto [q, k, v] = attention.project(w, input);
      x = x + w.linear("self_attn.o_proj", hiddenSize, attention.attend(w, q, k, v));
      x = x + feedForward(w, w.norm("post_attention_layernorm", x));
    }
    return x;
  }

private:
  Scope layerAt(int64_t index) const {
    Scope middle = model.at(model.prefix() + "midlayer.", "layers.0.");
    middle.config = model.config.layer(0);
    return index == 0 && middle.has("hidden_norm") ? middle : model.layer(index);
  }
};

class Eagle3 : public Drafter {
public:
  Eagle3(const Source &target, const Source &own)
      : Drafter(target, own), config(own.config().with("transformer_layer_config")) {
    if (drafterKindOf(own.checkpoint) != "eagle3")
      misfit("its config has no draft_vocab_size and names no Eagle3 architecture, so it is no "
             "EAGLE-3 checkpoint");
    expectEqual("target's hidden size",
                config.size("target_hidden_size", config.size("hidden_size")),
                target.config().size("hidden_size"));
  }

  Tensor observe(std::span<const Tensor> residuals, Tensor hidden) const override {
    const Scope model = scope(*hidden.builder);
    std::vector<Tensor> parts;
    for (const int64_t layer : tappedLayers(std::ssize(residuals))) {
      const Tensor stream = residuals[layer];
      parts.push_back(config.flag("fc_norm", false)
                          ? model.norm(fmt::format("fc_norm.{}", parts.size()), stream)
                          : stream);
    }
    Tensor joined = ir::concat(parts);
    if (config.flag("norm_before_fc", false))
      joined = model.norm("input_norm", joined);
    return model.linear("fc", config.size("hidden_size"), joined);
  }

  void buildEntries(IrModule &module) const override {
    {
      ir::Builder builder(module, DraftContextEntry);
      run(Network(scope(builder)), *target.languageModel(builder), /*onlyRemembers=*/true);
    }
    ir::Builder builder(module, DraftEntry);
    builder.setProperty(DraftStyleProperty, static_cast<int64_t>(DraftStyle::Chained));
    const Network network(scope(builder));
    const std::unique_ptr<LanguageModel> trunk = target.languageModel(builder);
    const Tensor x = run(network, *trunk, /*onlyRemembers=*/false), normed = network.finalNorm(x);
    builder.output(DraftOutputBuffer, config.flag("norm_output", false) ? normed : x);
    propose(network.model.at("", ""), *trunk, normed);
  }

private:
  Scope scope(ir::Builder &builder) const {
    return {builder, own.checkpoint, own.index, config, own.family.tensors};
  }

  /// The model's layers whose outputs it reads, in their order.
  std::vector<int64_t> tappedLayers(int64_t layers) const {
    constexpr const char *Key = "eagle_aux_hidden_state_layer_ids";
    const Config nested = config.has("eagle_config") ? config.only("eagle_config") : config;
    if (!nested.flag("use_aux_hidden_state", true))
      nested.refuse("use_aux_hidden_state", "true");

    std::vector<int64_t> taps = {1, layers / 2 - 1, layers - 4};
    if (config.has(Key)) {
      // Here the numbers are of the layers that the streams enter.
      taps = config.integers(Key);
      for (int64_t &tap : taps)
        --tap;
    } else if (nested.has(Key)) {
      taps = nested.integers(Key);
    } else if (!(taps[0] < taps[1] && taps[1] < taps[2])) {
      misfit(fmt::format("its config has no {}, and a model of {} layers has too few for the usual "
                         "three",
                         Key, layers));
    }
    for (const int64_t tap : taps)
      if (tap < 0 || tap >= layers)
        misfit(fmt::format("it reads the output of layer {}, and the model has layers 0 to {}", tap,
                           layers - 1));
    std::ranges::sort(taps);
    return taps;
  }

  Tensor run(const Network &network, const LanguageModel &trunk, bool onlyRemembers) const {
    expectEqual("vocabulary", config.size("vocab_size", trunk.vocabulary()), trunk.vocabulary());
    const bool embeds = network.model.has("embed_tokens");
    if (!embeds)
      expectEqual("hidden size", network.hiddenSize, trunk.hiddenSize);
    const Tensor embedding = embeds ? network.lookUpTokens() : trunk.lookUpTokens();
    const Tensor state = network.model.builder().input(DraftInputBuffer, network.hiddenSize);
    return network.run(embedding, state, onlyRemembers);
  }

  void propose(const Scope &outer, LanguageModel &trunk, Tensor normed) const {
    ir::Builder &builder = outer.builder();
    const int64_t vocabulary = trunk.vocabulary();
    const int64_t known = config.size("draft_vocab_size", vocabulary);
    if (known > vocabulary)
      misfit(fmt::format("it drafts among {} tokens, and the model has {}", known, vocabulary));
    if (known == vocabulary) {
      builder.propose(outer.has("lm_head") ? outer.linear("lm_head", known, normed)
                                           : trunk.logits(normed));
      return;
    }
    const Tensor scores = outer.linear("lm_head", known, normed);
    // d2t holds how far each column's token lies beyond the column's own number.
    const Tensor tokens = builder.columnNumbers(known) + outer.smallIntegers("d2t", known);
    builder.propose(scores, clamp(tokens, 0, float(vocabulary - 1)));
  }

  Config config;
};

} // namespace

std::unique_ptr<Drafter> makeEagle3(const Source &target, const Checkpoint &checkpoint) {
  return std::make_unique<Eagle3>(target, Source{checkpoint, 1, LlamaFamily});
}

} // namespace mlxcel::models
