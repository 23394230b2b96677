#pragma once

#include "catalog/PictureRecipe.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/plan/CompileOptions.h"
#include "runtime/plan/Plan.h"

#include <map>
#include <mutex>

namespace mlxcel::engine {

/// A tower's plan has room for a power of two of patches.
int towerRowsFor(int patches);
/// For a tower beside a model that is compiled with `own`.
CompileOptions towerOptions(const CompileOptions &own, int rows);

/// A model's vision tower: its file, its recipe and its plans. Nothing is fetched, read or compiled
/// until it is asked for. Threads may share one, and what it gives lives as long as it does.
class TowerSource {
public:
  /// `model` and its `plan` must outlive it. A GGUF's tower is in `mmproj`, which may be empty, as
  /// may `bundle`.
  TowerSource(const Checkpoint &model, const Plan &plan, CompileOptions options, Path mmproj,
              Path bundle);

  /// Each is an `Error` if the model reads no images, and says why.
  const Checkpoint &checkpoint();
  const PictureRecipe &recipe();
  const Plan &planFor(int patches);

  /// Whether the model's rows see the whole of their picture.
  bool isSeenWhole() const { return modelPlan.wholePictureRows() > 0; }

private:
  const Checkpoint &open();

  const Checkpoint &model;
  const Plan &modelPlan;
  CompileOptions options;
  Path mmprojPath, bundle;

  std::mutex opening, planning;
  std::unique_ptr<Checkpoint> mmproj;
  std::optional<PictureRecipe> knownRecipe;
  std::map<int, Plan> plans; // By rows.
};

} // namespace mlxcel::engine
