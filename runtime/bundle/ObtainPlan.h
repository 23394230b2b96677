// From what the user calls a model to a plan that is ready to load.
#pragma once

#include "runtime/bundle/ModelSource.h"
#include "runtime/plan/CompileOptions.h"
#include "runtime/plan/Plan.h"

#include <span>

namespace mlxcel {

class Checkpoint;

struct LocatedModel : ModelSource {
  Path bundle; // Empty unless the model was one.
};

/// `resolveModel`, which also takes a bundle.
LocatedModel locateModel(std::string_view model, const ResolveOptions &options = {});

/// What a bundle's plan was compiled from.
struct BundledSource {
  bool fuse = true;
  bool isFromIr = false;
  Path irFile; // Empty if the bundle keeps none.
};

struct ObtainedPlan {
  Plan plan;
  std::optional<BundledSource> bundled; // Nothing if it is the checkpoints' own.
};

/// From `bundle` if it has a plan that fits, else from the cache, else by running mlxcel-compile.
/// `checkpoints` are the model's and then, if it has its own, the drafter's. With `neededRows`, a
/// bundle that decodes that many rows will do, whatever the options say.
ObtainedPlan obtainPlan(std::span<const Checkpoint *const> checkpoints,
                        const CompileOptions &options, const Path &bundle = {},
                        std::optional<int> neededRows = {});

/// The same for a vision tower, which only some bundles hold.
Plan obtainTowerPlan(const Checkpoint &tower, const CompileOptions &options, const Path &bundle);

} // namespace mlxcel
