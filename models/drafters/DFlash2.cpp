// DFlash2: DFlash, with two ways for a draft to depend on the one before it. A short convolution
// along the block stands on both sides of each attention and MLP. And a selector chooses among each
// row's likeliest tokens by how well they follow the previous row's choice.
#include "kernels/common/State.h"
#include "models/drafters/DFlash.h"
#include "models/layers/SoftCap.h"
#include "runtime/plan/Drafting.h"
#include "runtime/support/Error.h"

namespace mlxcel::models {
namespace {

/// scores[before][own] has a score for each of a row's `count` candidates, after each of the
/// previous row's. Gives those after the previous row's best, where each row takes its best in
/// turn. The second row's scores must not depend on `before`.
Tensor followBest(Tensor scores, int64_t count, int64_t rows) {
  // A row's choice, for each choice of the row `reach` back. Composing that with the same of the
  // row there doubles the reach, so no kernel has to walk along the rows.
  Tensor choices = argMax(scores, count);
  for (int64_t reach = 1; reach < rows - 2; reach *= 2)
    choices = lookup(choices, earlierRow(choices, reach));
  return lookup(scores, slice(earlierRow(choices, 1), 0, 1), count);
}

class DFlash2 : public DFlash {
public:
  using DFlash::DFlash;

private:
  void fillBlock(Qwen3 &network, LanguageModel &trunk) const override {
    Tensor x = trunk.lookUpTokens() * float(config.number("input_embedding_scale", 1));
    for (int64_t index = 0; index < network.layers; ++index) {
      const Scope w = network.model.layer(index);
      const Attention attention = network.attentionOf(w, index);
      x = x + betweenConvolutions(w, "attention_conv", w.norm("input_layernorm", x),
                                  [&](Tensor mixed) { return attention(w, mixed); });
      x = x + betweenConvolutions(w, "mlp_conv", w.norm("post_attention_layernorm", x),
                                  [&](Tensor mixed) { return network.feedForward(w, mixed); });
    }
    const Tensor hidden = network.finalNorm(x);
    // The model's head alone. What the family does to its logits is repeated in this config.
    Tensor logits =
        trunk.LanguageModel::logits(hidden) * float(config.number("output_multiplier", 1));
    if (const double cap = config.amount("final_logit_softcapping"))
      logits = softCap(logits, float(cap));
    network.model.builder().output(LogitsBuffer, logits);
    select(network.model, hidden, logits);
  }

  /// conv(inner(conv(x))). A tap's weight is a learnt one for each column, plus one for each group
  /// of columns that is projected from `x`. Both are laid out as [side][tap][column or group].
  Tensor betweenConvolutions(const Scope &w, const std::string &name, Tensor x,
                             const std::function<Tensor(Tensor)> &inner) const {
    const int64_t width = x.width(), taps = config.size("conv_kernel_size");
    const int64_t groupSize = config.size("conv_group_size"), groups = width / groupSize;
    if (width % groupSize)
      config.refuse("conv_group_size", fmt::format("a divisor of the hidden size, {}", width));
    const Tensor learnt = w.parameter(name + ".base_kernel", {2, taps, width});
    const Tensor projected = w.linear(name + ".kernel_projection", 2 * taps * groups, x);

    const auto convolve = [&](int64_t side, Tensor input) {
      w.locate(name);
      Tensor total;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t part = side * taps + tap;
        const Tensor weight = slice(learnt, part * width, width) +
                              repeatEach(slice(projected, part * groups, groups), groupSize);
        total = tap == 0 ? weight * input : total + weight * earlierRow(input, tap);
      }
      return total;
    };
    return convolve(1, inner(convolve(0, x)));
  }

  /// A token's score after another is its logit, plus the sum over the rank of
  /// predecessor[other] * (hidden_projection hidden) * successor[token].
  void select(const Scope &model, Tensor hidden, Tensor logits) const {
    ir::Builder &builder = model.builder();
    const Scope w = model.at(model.prefix() + "candidate_selector.", "selector.");
    const int64_t count = config.size("selector_top_k"), rank = config.size("selector_rank");
    if (const int64_t most = std::min(ir::MostChosen, logits.width()); count < 2 || count > most)
      config.refuse("selector_top_k", fmt::format("a number from 2 to {}", most));
    const ir::Weight predecessors = w.matrix("predecessor_codebook", logits.width(), rank);
    const ir::Weight successors = w.matrix("successor_codebook", logits.width(), rank);
    const Tensor gate = w.linear("hidden_projection", rank, hidden);

    w.locate("candidates");
    const ir::TopK top = topK(logits, count, /*softmax=*/false);
    // The first draft follows the anchor, whose token is known. Later ones follow a candidate.
    const Tensor isLater = earlierRow(builder.columnNumbers(1) + 1.0F, 2);
    const Tensor before = earlierRow(gather(predecessors, top.ids), 1) * isLater +
                          earlierRow(gather(predecessors), 1) * (-isLater + 1.0F);
    const Tensor products = repeatEach(before * gate, count, rank) * gather(successors, top.ids);
    const Tensor pairScores = sliceEach(sum(products, rank), rank, 0, 1) + top.values;

    w.locate("path");
    const Tensor scores = followBest(
        pairScores, count, std::min<int64_t>(config.size("block_size"), kernels::MaxSequenceRows));
    builder.propose(scores, toFloat(top.ids));
  }
};

} // namespace

bool isDFlash2(const Checkpoint &checkpoint) {
  const Config config = Config(checkpoint, {}).with("dflash_config");
  return config.has("selector_top_k") || config.has("conv_kernel_size");
}

std::unique_ptr<Drafter> makeDFlash2(const Source &target, const Checkpoint &checkpoint) {
  return std::make_unique<DFlash2>(target, checkpoint);
}

} // namespace mlxcel::models
