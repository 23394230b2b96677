// Qwen4 and Qwen3.8-Flash-Next: Qwen3.5's mixers and MLPs, around several residual streams.
// Attention is sparse, and a layer may first add embeddings of the last few tokens.
#include "models/Converted.h"
#include "models/families/Qwen35.h"
#include "models/layers/Indexer.h"
#include "models/layers/Ngrams.h"

#include <cmath>
#include <map>

namespace mlxcel::models {
namespace {

class Qwen4 : public Qwen35Moe {
public:
  explicit Qwen4(Scope root)
      : Qwen35Moe(std::move(root)), streams(model.config.size("hc_count", 4)) {
    const std::string gate = model.config.text("output_gate_type", usualOutputGate(model.config));
    if (gate != "sigmoid" && gate != "silu")
      model.config.refuse("output_gate_type", "sigmoid or silu");
    outputGate = gate == "sigmoid" ? ir::sigmoid : ir::silu;
  }

  /// The n-grams come first, so that a GPU runs the first layers while the CPU looks them up.
  Tensor embed() override {
    for (int64_t index = 0; index < layers; ++index)
      if (const Scope w = model.layer(index); w.has("ple.key_proj"))
        ngrams[index] = lookUpNgrams(model, w);
    return tile(lookUpTokens(), streams);
  }

  Tensor layer(const Scope &w, int64_t index, Tensor x) override {
    if (const auto found = ngrams.find(index); found != ngrams.end())
      x = x + gatedNgrams(w, found->second, x);
    x = throughStreams(w, "attn_hyper_connection", x, [&](Tensor input) {
      if (isRecurrent(w, index))
        return gatedDeltaNet(w, input);
      attention.hooks.runs = chooseRuns(w, attention.rope.value_or(Rope()), input);
      return gatedAttention(w, input);
    });
    return throughStreams(w, "mlp_hyper_connection", x,
                          [&](Tensor input) { return feedForward(w, input); });
  }

  Tensor finalNorm(Tensor x) const override {
    const std::string name = "hyper_connection_mixer";
    const Tensor normed = model.groupNorm(name + ".hc_norm", x, hiddenSize);
    return mixStreams(model, name, normed,
                      model.linear(name + ".input_mix_weight_down", rank(), normed));
  }

private:
  Tensor feedForward(const Scope &w, Tensor x) const override {
    // NOLINTNEXTLINE(bugprone-parent-virtual-call): a dense Qwen4 has no experts at all.
    return w.config.has("num_experts") ? Qwen35Moe::feedForward(w, x) : Qwen35::feedForward(w, x);
  }

  int64_t rank() const { return model.config.size("hc_lowrank", 320); }

  /// A block reads a gated mean of the streams, and adds its result to each by a gate of its own.
  Tensor throughStreams(const Scope &w, const std::string &name, Tensor x,
                        const std::function<Tensor(Tensor)> &block) const {
    const Tensor normed = w.groupNorm(name + ".hc_norm", x, hiddenSize);
    const auto [narrow, shares] = w.linears(
        name + ".down_inject",
        {{rank(), name + ".input_mix_weight_down"}, {streams, name + ".block_inject_weight"}},
        normed);
    const Tensor gates = sigmoid(shares * (1.0F / streams)) * 2;
    const Tensor result = block(mixStreams(w, name, normed, narrow));
    return x + result * repeatEach(gates, hiddenSize);
  }

  Tensor mixStreams(const Scope &w, const std::string &name, Tensor normed, Tensor narrow) const {
    const Tensor gates =
        w.linear(name + ".input_mix_weight_up", normed.width(), silu(narrow * (1.0F / streams)));
    const Tensor gated = sigmoid(gates) * normed;
    Tensor total = slice(gated, 0, hiddenSize);
    for (int64_t stream = 1; stream < streams; ++stream)
      total = total + slice(gated, stream * hiddenSize, hiddenSize);
    return total * (1.0F / streams);
  }

  /// Each stream takes as much of the n-grams' value as it agrees with their key.
  Tensor gatedNgrams(const Scope &w, Tensor embeddings, Tensor x) const {
    const Tensor keys = w.linear("ple.key_proj", x.width(), embeddings);
    const Tensor value = w.linear("ple.value_proj", hiddenSize, embeddings);
    const Tensor key = w.groupNorm("ple.norm_key", keys, hiddenSize);
    const Tensor query = w.groupNorm("ple.norm_query", x, hiddenSize);
    const Tensor agreement = sum(key * query, hiddenSize) * (1 / std::sqrt(float(hiddenSize)));
    const Tensor gated = sigmoid(signedSqrt(agreement, 1e-6F)) * value;

    const Tensor normed = w.groupNorm("ple.norm_conv", gated, hiddenSize);
    const Tensor taps =
        w.parameter("ple.conv1d", {x.width(), model.config.size("ple_conv_kernel_size", 4)});
    ir::State history = w.builder().history(w.label("ngram_history"), x.width());
    const Tensor mixed = conv1d(normed, taps, history, model.config.size("ngram_size", 3));
    return gated + silu(w.addBias("ple.conv1d", mixed));
  }

  int64_t streams;
  std::map<int64_t, Tensor> ngrams; // By layer.
};

} // namespace

const Family Qwen4Family = Qwen35::family({
    .keys = {{"hc_count", "hyper_connection.count"},
             {"hc_lowrank", "hyper_connection.low_rank"},
             {"indexer_n_heads", "attention.indexer.head_count"},
             {"indexer_head_dim", "attention.indexer.key_length"},
             {"indexer_budget", "attention.indexer.top_k"},
             {"indexer_compress_ratio", "attention.compress_ratios"},
             {"ngram_size", "ple.ngram_size"},
             {"heads_per_ngram", "ple.heads_per_ngram"},
             {"ple_conv_kernel_size", "ple.conv_kernel"},
             {"eos_token_id", "ple.eos_token_id"},
             {"ple.ple_embedding.layer_multipliers", "ple.layer_multipliers"},
             {"ple.ple_embedding.ngram_heads_vocab_sizes", "ple.head_vocab_sizes"},
             {"ple.ple_embedding.ngram_heads_offsets", "ple.head_offsets"}},
    .tensors = {{"hyper_connection_mixer.hc_norm", "output_hc_norm"},
                {"hyper_connection_mixer.input_mix_weight_down", "output_hc_down"},
                {"hyper_connection_mixer.input_mix_weight_up", "output_hc_up"},
                {"attn_hyper_connection.hc_norm", "hc_attn_norm"},
                {"attn_hyper_connection.input_mix_weight_down", "hc_attn_down"},
                {"attn_hyper_connection.input_mix_weight_up", "hc_attn_up"},
                {"attn_hyper_connection.block_inject_weight", "hc_attn_inject"},
                {"attn_hyper_connection.down_inject", "hc_attn_down_inject"},
                {"mlp_hyper_connection.hc_norm", "hc_ffn_norm"},
                {"mlp_hyper_connection.input_mix_weight_down", "hc_ffn_down"},
                {"mlp_hyper_connection.input_mix_weight_up", "hc_ffn_up"},
                {"mlp_hyper_connection.block_inject_weight", "hc_ffn_inject"},
                {"mlp_hyper_connection.down_inject", "hc_ffn_down_inject"},
                {"self_attn.indexer.q_proj", "indexer.q_proj"},
                {"self_attn.indexer.k_proj", "indexer.k_proj"},
                {"self_attn.indexer.q_layernorm", "indexer.q_norm"},
                {"self_attn.indexer.k_layernorm", "indexer.k_norm"},
                {"ple.ple_embedding.ngram_embedding", "per_layer_token_embd"},
                {"ple.key_proj", "ple_key"},
                {"ple.value_proj", "ple_value"},
                {"ple.norm_key", "ple_norm_key"},
                {"ple.norm_query", "ple_norm_query"},
                {"ple.norm_conv", "ple_norm_conv"},
                {"ple.conv1d", "ple_conv1d"}},
    .make = make<Qwen4>,
});

} // namespace mlxcel::models
