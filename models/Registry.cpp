#include "models/Registry.h"

#include "catalog/Architectures.h"
#include "catalog/Towers.h"
#include "models/Converted.h"
#include "models/UnreadTensors.h"
#include "models/drafters/Drafter.h"
#include "models/towers/Tower.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/plan/Drafting.h"
#include "runtime/plan/Vision.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

namespace mlxcel {

using namespace models;

constexpr const Family *Families[] = {
#define FAMILY(Name, ...) &Name##Family,
#include "catalog/Families.def"
#undef FAMILY
};

const Family *models::familyOf(const Checkpoint &checkpoint) {
  const std::optional<size_t> index = familyIndex(modelType(checkpoint));
  return index ? Families[*index] : nullptr;
}

static std::unique_ptr<Drafter> makeDrafter(const Source &target, const Checkpoint *own,
                                            std::string_view kind) {
  if (kind.empty())
    return nullptr;
  if (!std::ranges::count(DraftKinds, kind))
    fail("unknown drafter '{}': expected mtp, dflash or eagle3", printable(kind));
  if (!own && kind != "mtp")
    fail("a drafter of the kind {} is a checkpoint of its own: name it with --draft-model", kind);
  if (kind == "eagle3")
    return makeEagle3(target, *own);
  if (kind == "dflash")
    return isDFlash2(*own) ? makeDFlash2(target, *own) : makeDFlash(target, *own);
  if (own &&
      (modelType(*own) == "gemma4_assistant" || modelType(*own) == "gemma4_unified_assistant"))
    return makeGemma4Assistant(target, *own);
  return makeQwen35Mtp(target, own);
}

static void buildMainEntry(IrModule &module, const Source &source, const Drafter *drafter,
                           std::string_view drafterKind) {
  ir::Builder builder(module, MainEntry);
  const std::unique_ptr<LanguageModel> network = source.languageModel(builder);
  builder.setProperty("vocabulary", network->vocabulary());
  builder.setProperty("context", network->context);

  std::vector<Tensor> residuals;
  Tensor x = network->embed();
  const int64_t width = network->hiddenSize, deepLayers = deepstackLayers(source.config());
  Tensor pictures;
  if (source.readsImages) {
    pictures = builder.input(EmbeddingsBuffer, (1 + deepLayers) * width);
    x = unlessGiven(x, slice(pictures, 0, width));
  }
  if (network->wholePictureRows)
    builder.setProperty(WholePictureRowsProperty, network->wholePictureRows);
  for (int64_t index = 0; index < network->layers; ++index) {
    x = network->layer(network->model.layer(index), index, x);
    if (pictures && index < deepLayers)
      x = unlessGiven(x, x + slice(pictures, (1 + index) * width, width));
    residuals.push_back(x);
  }
  const Tensor hidden = network->finalNorm(x);
  if (drafter) {
    builder.setProperty(DraftKindProperty,
                        std::ranges::find(DraftKinds, drafterKind) - DraftKinds.begin());
    builder.output(HiddenBuffer, drafter->observe(residuals, hidden));
  }
  builder.sample(network->logits(hidden));
}

IrModule buildModel(std::span<const Checkpoint *const> checkpoints, std::string_view drafterKind,
                    bool readsImages) {
  const Checkpoint &model = *checkpoints[ModelCheckpoint];
  checkArchitecture(model.config(), model.path().native());
  const Source source{model, ModelCheckpoint, *familyOf(model), readsImages};
  const std::unique_ptr<Drafter> drafter = makeDrafter(
      source, checkpoints.size() > DrafterCheckpoint ? checkpoints[DrafterCheckpoint] : nullptr,
      drafterKind);

  IrModule module;
  buildMainEntry(module, source, drafter.get(), drafterKind);
  if (drafter)
    drafter->buildEntries(module);

  for (size_t index = 0; index < checkpoints.size(); ++index)
    refuseUnaddedBiases(*checkpoints[index], module.tensorsOf(int(index)));
  // What a drafter overlooks costs speed only, since the model checks its drafts.
  warnOfUnreadTensors(source, module.tensorsOf(ModelCheckpoint));

  std::vector<std::string> paths;
  for (const Checkpoint *checkpoint : checkpoints)
    paths.push_back(std::filesystem::absolute(checkpoint->path()).string());
  module.setCheckpoints(paths);
  module.verify();
  return module;
}

IrModule buildTower(const Checkpoint &checkpoint) {
  const std::optional<TowerKind> kind = towerOf(checkpoint);
  if (!kind)
    fail("{} holds no vision tower", checkpoint.path().string());
  // In the order of `TowerKind`.
  constexpr std::array Makers{makeQwenTower, makeGemma3Tower, makeGemma4Tower,
                              makeGemma4UnifiedTower, makeIdefics3Tower};
  IrModule module;
  Makers[size_t(*kind)](checkpoint)->build(module);
  module.verify();
  return module;
}

} // namespace mlxcel
