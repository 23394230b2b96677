#include "catalog/Towers.h"

#include "catalog/Architectures.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace mlxcel {
namespace {

struct KnownTower {
  TowerKind kind;
  std::vector<std::string_view> modelTypes;
  std::string_view projectorType;              // What an mmproj file calls it,
  std::vector<std::string_view> architectures; // and the GGUFs that it goes with.
};

const std::vector<KnownTower> &knownTowers() {
  static const std::vector<KnownTower> All = {
      {TowerKind::Qwen,
       {"qwen3_5", "qwen3_5_moe", "qwen3_vl"},
       "qwen3vl_merger",
       {"qwen35", "qwen35moe", "qwen3vl"}},
      {TowerKind::Gemma3, {"gemma3"}, "gemma3", {"gemma3"}},
      {TowerKind::Gemma4, {"gemma4"}, "gemma4v", {"gemma4"}},
      {TowerKind::Gemma4Unified, {"gemma4_unified"}, "gemma4uv", {"gemma4"}},
      {TowerKind::Idefics3, {"idefics3"}, "idefics3", {"llama"}}};
  return All;
}

/// A file that also has a tower for sound gives each its own key.
std::string projectorTypeOf(const Json &config) {
  for (const char *key : {"clip.vision.projector_type", "clip.projector_type"})
    if (const Json &type = jsonMember(config, key); type.is_string())
      return type.get<std::string>();
  return "";
}

/// Copies that are made for text alone keep the config, and drop these.
bool hasTowerTensors(const Checkpoint &checkpoint) {
  return std::ranges::any_of(checkpoint.tensors(), [](const TensorInfo &tensor) {
    return tensor.name.find(".patch_") != std::string::npos &&
           tensor.name.find("vis") != std::string::npos;
  });
}

const KnownTower *findTower(const Checkpoint &checkpoint) {
  const Json &config = checkpoint.config();
  for (const KnownTower &tower : knownTowers())
    if (checkpoint.isGguf() ? projectorTypeOf(config) == tower.projectorType
                            : std::ranges::count(tower.modelTypes, architectureOf(config)) &&
                                  hasTowerTensors(checkpoint))
      return &tower;
  return nullptr;
}

bool serves(const KnownTower &tower, const Checkpoint &model) {
  return model.isGguf() && std::ranges::count(tower.architectures, architectureOf(model.config()));
}

} // namespace

std::optional<TowerKind> towerOf(const Checkpoint &checkpoint) {
  const KnownTower *tower = findTower(checkpoint);
  return tower ? std::optional(tower->kind) : std::nullopt;
}

bool takesMmproj(const Checkpoint &model) {
  return std::ranges::any_of(knownTowers(),
                             [&](const KnownTower &tower) { return serves(tower, model); });
}

void checkMmproj(const Checkpoint &model, const Checkpoint &mmproj) {
  const std::string name = mmproj.path().filename(), type = projectorTypeOf(mmproj.config());
  const std::string architecture = architectureOf(model.config());
  if (type.empty())
    fail("{} is no mmproj file: it holds no vision tower", name);
  if (const KnownTower *tower = findTower(mmproj); !tower || !serves(*tower, model))
    fail("{} holds a tower of the type '{}', and none such is known for {}", name, printable(type),
         printable(architecture));
  const Json &given = jsonMember(mmproj.config(), "clip.vision.projection_dim"),
             &taken = jsonMember(model.config(), architecture + ".embedding_length");
  if (given != taken)
    fail("{} is for a model that is {} wide, and this one is {}: name its own with --mmproj", name,
         compactJson(given), compactJson(taken));
}

} // namespace mlxcel
