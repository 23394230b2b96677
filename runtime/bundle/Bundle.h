// A folder that runs with no compiler, wherever it is moved:
//   mlxcel-bundle.json   which checkpoint, which plans, and mlxcel-run's defaults
//   TARGET.plan          one for each target, and TARGET-DRAFTER.plan if it has a drafter
//   TARGET-tower-N.plan  if it holds the vision tower: for pictures of up to N patches
//   ir-DIGEST.mlir       what each was built from, so that any later release can compile it
//   kernels/             their binaries
//   weights-DIGEST/      the checkpoint, if the compiler quantised it, and then a drafter's too
//   template-DIGEST.jinja   the chat template, if the model.toml named one
#pragma once

#include "runtime/bundle/ModelSource.h"
#include "runtime/bundle/PlanFile.h"

namespace mlxcel {

struct Bundle {
  Path folder;
  ModelSource model; // With `settings.quantize`, the bundle holds the checkpoint.
  Path compiledWith; // Where the checkpoint was then. Empty when the bundle holds it.
  /// Compiled from IR, which may have been edited, so compiling the checkpoint is no substitute.
  bool isFromIr = false;
  std::vector<std::string> planFiles;
  std::vector<std::string> irFiles; // One for each plan, or none.
};

bool isBundle(const Path &path);

/// `model.checkpoint` is the first that exists of the places where it may be, and else empty.
Bundle readBundle(const Path &folder);

struct BundledPlan {
  Plan plan;
  CompileOptions options; // Those that it was compiled with.
  Path irFile;            // Empty if the bundle keeps none.
};

/// An `Error` says why none of its plans fits.
BundledPlan readBundledPlan(const Bundle &bundle, const PlanOrigin &wanted);

/// It replaces an earlier bundle, which works until then,
/// and leaves other files in the folder alone.
void writeBundle(Bundle bundle, std::span<const StoredPlan> plans);

} // namespace mlxcel
