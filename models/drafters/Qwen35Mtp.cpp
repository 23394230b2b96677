// Qwen3.5's multi-token prediction head: one more attention layer, which takes a position's hidden
// state and the next token, and shares the model's embedding and head.
#include "catalog/Drafters.h"
#include "models/Converted.h"
#include "models/drafters/Drafter.h"
#include "models/families/Qwen35.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/plan/Drafting.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <bit>

namespace mlxcel::models {
namespace {

class Qwen35Mtp : public Drafter {
public:
  Qwen35Mtp(const Source &target, const Source &own) : Drafter(target, own) {
    if (findMtpHead(own.checkpoint) != MtpHead::Present)
      fail("{} holds no MTP head that can be read{}", own.checkpoint.path().string(),
           own.index ? "" : ": name a drafter with --draft-model");
    const std::string type = modelType(own.checkpoint);
    if (familyOf(own.checkpoint) != &target.family ||
        (&target.family != &Qwen35Family && &target.family != &Qwen35MoeFamily &&
         &target.family != &Qwen3NextFamily))
      misfit(fmt::format("it is the head of a {} model, and the model is a {}", printable(type),
                         modelType(target.checkpoint)));
    expectEqual("hidden size", own.config().size("hidden_size"),
                target.config().size("hidden_size"));
  }

  void buildEntries(IrModule &module) const override {
    {
      ir::Builder builder(module, DraftContextEntry);
      const Network network(*this, builder);
      network.qwen().attention.remember(network.layer,
                                        network.layer.norm("input_layernorm", network.join()));
    }
    for (const bool isCut : {false, true}) {
      ir::Builder builder(module, isCut ? CutDraftEntry : DraftEntry);
      const Network network(*this, builder);
      // Tokens are numbered roughly by how common they are.
      const auto cut = int64_t(std::bit_ceil<uint64_t>(network.trunk->vocabulary() / 8));
      builder.setProperty(DraftStyleProperty, static_cast<int64_t>(DraftStyle::Chained));
      builder.setProperty(DraftCutProperty, cut);
      const Tensor x = network.qwen().block(network.layer, /*recurrent=*/false, network.join());
      const Tensor out = network.head.norm("mtp.norm", x);
      builder.output(DraftOutputBuffer, out);
      builder.propose(isCut ? network.trunk->cutLogits(out, cut) : network.trunk->logits(out));
    }
  }

private:
  struct Network {
    Network(const Qwen35Mtp &mtp, ir::Builder &builder)
        : trunk(mtp.target.languageModel(builder)), headModel(mtp.own.languageModel(builder)),
          head(mtpHeadOf(headModel->model, headModel->layers)), layer(mtpLayerOf(head)) {}

    const Qwen35 &qwen() const { return static_cast<const Qwen35 &>(*headModel); }

    Tensor join() const {
      const Tensor state = head.builder().input(DraftInputBuffer, trunk->hiddenSize);
      return head.linear("mtp.fc", trunk->hiddenSize,
                         ir::concat({head.norm("mtp.pre_fc_norm_embedding", trunk->embed()),
                                     head.norm("mtp.pre_fc_norm_hidden", state)}));
    }

    std::unique_ptr<LanguageModel> trunk, headModel;
    Scope head, layer;
  };
};

} // namespace

std::unique_ptr<Drafter> makeQwen35Mtp(const Source &target, const Checkpoint *checkpoint) {
  return std::make_unique<Qwen35Mtp>(target,
                                     checkpoint ? Source{*checkpoint, 1, target.family} : target);
}

} // namespace mlxcel::models
