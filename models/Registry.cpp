#include "models/Registry.h"

#include "models/drafters/Drafter.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/plan/Drafting.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace mlxcel {

using namespace models;

constexpr const Family *Families[] = {
#define FAMILY(Name) &Name##Family,
#include "models/Families.def"
#undef FAMILY
};

static const Family &findFamily(const Checkpoint &checkpoint) {
  const std::string type = modelType(checkpoint);
  std::string known;
  for (const Family *family : Families) {
    if (std::ranges::find(family->types, type) != family->types.end())
      return *family;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", family->types.front());
  }
  fail("{}: unknown architecture '{}'. The known ones are {}", checkpoint.path().string(),
       printable(type), known);
}

static std::unique_ptr<Drafter> makeDrafter(const Source &target, const Checkpoint *own,
                                            std::string_view kind) {
  if (kind.empty())
    return nullptr;
  if (kind == "dflash") {
    if (!own)
      fail("a dflash drafter is a checkpoint of its own: name it with --draft-model");
    return makeDFlash(target, *own);
  }
  if (kind != "mtp")
    fail("unknown drafter '{}': expected mtp or dflash", printable(kind));
  if (own && modelType(*own) == "gemma4_assistant")
    return makeGemma4Assistant(target, *own);
  return makeQwen35Mtp(target, own);
}

static void buildMainEntry(IrModule &module, const Source &source, const Drafter *drafter) {
  ir::Builder builder(module, MainEntry);
  const std::unique_ptr<LanguageModel> network = source.languageModel(builder);
  builder.setProperty("vocabulary", network->vocabulary());
  builder.setProperty("context", network->context);

  std::vector<Tensor> residuals;
  Tensor x = network->embed();
  for (int64_t index = 0; index < network->layers; ++index) {
    x = network->layer(network->model.layer(index), index, x);
    residuals.push_back(x);
  }
  const Tensor hidden = network->finalNorm(x);
  if (drafter)
    builder.output(HiddenBuffer, drafter->observe(residuals, hidden));
  builder.sample(network->logits(hidden));
}

IrModule buildModel(std::span<const Checkpoint *const> checkpoints, std::string_view drafterKind) {
  const Source source{*checkpoints[0], 0, findFamily(*checkpoints[0])};
  const std::unique_ptr<Drafter> drafter =
      makeDrafter(source, checkpoints.size() > 1 ? checkpoints[1] : nullptr, drafterKind);

  IrModule module;
  buildMainEntry(module, source, drafter.get());
  if (drafter)
    drafter->buildEntries(module);

  std::vector<std::string> paths;
  for (const Checkpoint *checkpoint : checkpoints)
    paths.push_back(std::filesystem::absolute(checkpoint->path()).string());
  module.setCheckpoints(paths);
  module.verify();
  return module;
}

} // namespace mlxcel
