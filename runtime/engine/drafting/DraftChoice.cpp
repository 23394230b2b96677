#include "runtime/engine/drafting/DraftChoice.h"

#include "catalog/Drafters.h"
#include "kernels/common/Arguments.h"
#include "runtime/bundle/ObtainPlan.h"
#include "runtime/plan/Drafting.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"

namespace mlxcel::engine {
namespace {

using Kind = DraftChoice::Kind;
using kernels::MaxDrafts;

int mostDrafts(const DraftOptions &options) {
  if (options.most > MaxDrafts)
    note("note: a round has at most {} drafts, not {}", MaxDrafts, *options.most);
  const int usual = options.allowsTrees() ? kernels::UsualSequenceRows - 1 : UsualChainDrafts;
  return std::min(options.most.value_or(usual), MaxDrafts);
}

DraftChoice ownHead(const Checkpoint &model, const DraftOptions &options) {
  const MtpHead head = findMtpHead(model);
  if (head == MtpHead::Present)
    return {Kind::Network, mostDrafts(options), "mtp"};
  if (head == MtpHead::Absent)
    note("note: the checkpoint declares an MTP head but does not hold it, so decoding is plain");
  else if (options.kind == "mtp")
    fail("--draft-kind mtp: the checkpoint has no MTP head; name one with --draft-model, or use "
         "--prompt-lookup");
  return {};
}

} // namespace

std::vector<const Checkpoint *> DraftChoice::checkpoints(const Checkpoint &model) const {
  if (kind == Kind::Network && checkpoint)
    return {&model, checkpoint.get()};
  return {&model};
}

DraftChoice chooseDrafter(const Checkpoint &model, const DraftOptions &options) {
  if (options.kind == "none" || options.most == 0)
    return {};
  if (options.kind == "prompt-lookup")
    return {Kind::PromptLookup, mostDrafts(options)};
  if (!options.kind.empty() && !std::ranges::count(DraftKinds, options.kind))
    fail("unknown draft kind '{}': expected none, prompt-lookup, mtp, dflash or eagle3",
         printable(options.kind));
  if (options.model.empty() && !options.kind.empty() && options.kind != "mtp")
    fail("--draft-kind {} needs the drafter's checkpoint, as --draft-model", options.kind);
  if (options.model.empty())
    return ownHead(model, options);

  auto checkpoint =
      std::make_unique<Checkpoint>(locateModel(options.model, {.isDrafter = true}).checkpoint);
  std::string network = options.kind.empty() ? drafterKindOf(*checkpoint) : options.kind;
  if (network.empty())
    note("note: an ordinary model as --draft-model is deprecated, and mlxcel 0.3.0 will remove it; "
         "use --draft-kind mtp or --draft-kind dflash");
  return {network.empty() ? Kind::SmallModel : Kind::Network, mostDrafts(options),
          std::move(network), std::move(checkpoint)};
}

} // namespace mlxcel::engine
