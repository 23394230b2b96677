#include "models/Registry.h"

#include "models/drafters/Drafter.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/plan/Drafting.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cstring>
#include <regex>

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

/// "mlp.up_proj" for that layer's bias, or nothing. Stacked experts' biases end in "_bias", and
/// those of experts that lie apart keep the numbers that their stacked weights have lost.
static std::optional<std::string> layerOfBias(const std::string &name) {
  if (!name.ends_with(".bias") && !name.ends_with("_bias"))
    return std::nullopt;
  static const std::regex Number(R"(\.experts\.\d{1,9}\.)");
  return std::regex_replace(name.substr(0, name.size() - std::strlen(".bias")), Number,
                            ".experts.");
}

/// A layer that is read without its bias would give wrong results, and no sign of it.
static void refuseUnaddedBiases(const Checkpoint &checkpoint, const std::set<std::string> &read) {
  for (const TensorInfo &tensor : checkpoint.tensors()) {
    const std::optional<std::string> layer = layerOfBias(tensor.name);
    if (layer && !read.contains(tensor.name) &&
        (read.contains(*layer) || read.contains(*layer + ".weight")))
      fail("{}: cannot add the bias {}: routed experts and embeddings take none",
           checkpoint.path().string(), printable(tensor.name));
  }
}

IrModule buildModel(std::span<const Checkpoint *const> checkpoints, std::string_view drafterKind) {
  const Checkpoint &model = *checkpoints[ModelCheckpoint];
  const Source source{model, ModelCheckpoint, findFamily(model)};
  const std::unique_ptr<Drafter> drafter = makeDrafter(
      source, checkpoints.size() > DrafterCheckpoint ? checkpoints[DrafterCheckpoint] : nullptr,
      drafterKind);

  IrModule module;
  buildMainEntry(module, source, drafter.get());
  if (drafter)
    drafter->buildEntries(module);

  for (size_t index = 0; index < checkpoints.size(); ++index)
    refuseUnaddedBiases(*checkpoints[index], module.tensorsOf(int(index)));

  std::vector<std::string> paths;
  for (const Checkpoint *checkpoint : checkpoints)
    paths.push_back(std::filesystem::absolute(checkpoint->path()).string());
  module.setCheckpoints(paths);
  module.verify();
  return module;
}

} // namespace mlxcel
