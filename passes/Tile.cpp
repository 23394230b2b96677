// kernel @k -> kernel @k {target, tiles}. Tiles that a kernel already has for this target stay, so
// that a dump can be edited.
#include "ir/Hooks.h"
#include "ir/Placement.h"
#include "passes/Passes.h"
#include "passes/tiles/Tiles.h"
#include "runtime/support/Error.h"

using namespace mlir;

namespace mlxcel::dec {

#define GEN_PASS_DEF_TILE
#include "passes/Passes.h.inc"

namespace {

struct Tile : impl::TileBase<Tile> {
  using TileBase::TileBase;
  Tile(const Target &target, std::map<std::string, Tiles> tuned)
      : given(target), tuned(std::move(tuned)) {}

  void runOnOperation() override {
    // MLIR is built without exceptions, so none may leave a pass.
    try {
      const Target target = given ? *given : namedTarget(targetName.getValue());
      for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
        const Target own = isOnHost(kernel) && target.isCuda() ? cpuTarget() : target;
        if (kernel.getTarget() != StringRef(own.name) || !kernel.getTiles())
          tile(kernel, own);
      }
    } catch (const Error &error) {
      emitError(UnknownLoc::get(&getContext()), error.what());
      signalPassFailure();
    }
  }

  void tile(KernelOp kernel, const Target &target) {
    // A winner that another version of the skeleton chose may be no candidate of this one.
    const std::vector<Tiles> candidates = candidateTiles(shapeOf(kernel), target);
    const auto winner = tuned.find(tuningKeyOf(kernel));
    const bool isTuned = winner != tuned.end() && llvm::is_contained(candidates, winner->second);
    const Tiles &tiles = isTuned ? winner->second : candidates.front();
    Builder builder(&getContext());
    NamedAttrList attributes;
    for (const auto &[name, value] : tiles)
      attributes.set(name, builder.getI64IntegerAttr(value));
    kernel.setTarget(target.name);
    kernel.setTilesAttr(attributes.getDictionary(&getContext()));
  }

  std::optional<Target> given;
  std::map<std::string, Tiles> tuned;
};

} // namespace

std::unique_ptr<Pass> createTile(const Target &target, std::map<std::string, Tiles> tuned) {
  return std::make_unique<Tile>(target, std::move(tuned));
}

} // namespace mlxcel::dec
