#include "runtime/engine/vision/TowerSource.h"

#include "catalog/Towers.h"
#include "runtime/bundle/Mmproj.h"
#include "runtime/bundle/ObtainPlan.h"
#include "runtime/engine/vision/PictureLayout.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"

#include <bit>

namespace mlxcel::engine {
namespace {

/// Fewer would save little memory, and cost a plan each.
constexpr int LeastRows = 1024;

uint64_t embeddingBytes(const Plan &plan) {
  return plan.buffers[plan.findBuffer(EmbeddingsBuffer)].rowBytes;
}

} // namespace

int towerRowsFor(int patches) { return int(std::bit_ceil<unsigned>(std::max(patches, LeastRows))); }

CompileOptions towerOptions(const CompileOptions &own, int rows) {
  CompileOptions options{.target = own.target, .fuse = own.fuse, .vision = Vision::Tower};
  options.target.prefillRows = rows;
  return options;
}

TowerSource::TowerSource(const Checkpoint &model, const Plan &plan, CompileOptions options,
                         Path mmproj, Path bundle)
    : model(model), modelPlan(plan), options(std::move(options)), mmprojPath(std::move(mmproj)),
      bundle(std::move(bundle)) {}

const Checkpoint &TowerSource::open() {
  if (options.vision == Vision::None)
    fail("this model reads only text{}",
         takesMmproj(model) ? " (a vision model's GGUF needs its mmproj file: see --mmproj)" : "");
  if (modelPlan.findBuffer(EmbeddingsBuffer) < 0)
    fail("this bundle was compiled for text alone: compile it again");
  if (!model.isGguf()) {
    completeImageSettings(model);
    return model;
  }
  if (!mmproj)
    mmproj = openMmproj(mmprojPath, model);
  return *mmproj;
}

const Checkpoint &TowerSource::checkpoint() {
  const std::scoped_lock lock(opening);
  return open();
}

const PictureRecipe &TowerSource::recipe() {
  const std::scoped_lock lock(opening);
  if (knownRecipe)
    return *knownRecipe;
  PictureRecipe read = pictureRecipeOf(open());
  if (const int64_t side = int64_t{read.patch} * read.block; isSeenWhole()) {
    const int64_t most = modelPlan.wholePictureRows(),
                  asked = mostPatchesOf(read) / read.block / read.block;
    if (asked > most && read.tile)
      fail("a picture of this tower has {} tokens, and the model's config allows {}", asked, most);
    if (asked > most)
      note("note: an image gets {} tokens and not {}, since the model's config.json allows no more",
           most, asked);
    read.mostPixels = std::min(read.mostPixels, most * side * side);
  }
  return knownRecipe.emplace(read);
}

const Plan &TowerSource::planFor(int patches) {
  const Checkpoint *const tower = &checkpoint();
  const int rows = towerRowsFor(patches);
  const std::scoped_lock lock(planning);
  if (const auto known = plans.find(rows); known != plans.end())
    return known->second;
  Plan plan = obtainTowerPlan(*tower, towerOptions(options, rows), bundle);
  if (embeddingBytes(plan) != embeddingBytes(modelPlan))
    fail("{} holds the tower of another model: its embeddings have another size",
         tower->path().string());
  return plans[rows] = std::move(plan);
}

} // namespace mlxcel::engine
