// matmul(W, x, ids) -> matmul(W, x, ids) {dec.host}, in the first layers that have experts. A map
// or a top_k goes along when only the CPU reads it, so that one layer is one trip there and back.
// A hash_gather always goes, since its table stays in the file.
#include "ir/Placement.h"
#include "passes/Passes.h"
#include "runtime/plan/Placement.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace mlxcel::dec {

#define GEN_PASS_DEF_PLACEEXPERTS
#include "passes/Passes.h.inc"

namespace {

/// The matmuls that one choice of experts routes.
using Layer = SmallVector<MatmulOp>;

SmallVector<Layer> layersOf(EntryOp entry) {
  llvm::MapVector<Value, Layer> byRouting;
  for (MatmulOp matmul : entry.getOps<MatmulOp>())
    if (matmul.getIds())
      byRouting[matmul.getIds()].push_back(matmul);
  return to_vector(llvm::make_second_range(byRouting));
}

bool isOnlyReadOnHost(Operation &op) {
  return !op.use_empty() && llvm::all_of(op.getUsers(), [&](Operation *user) {
    return isOnHost(op.getBlock()->findAncestorOpInBlock(*user));
  });
}

/// The row table and all state stay on the GPU.
bool needsOnlyItsInputs(MapOp map) {
  return llvm::none_of(map.getOps(),
                       llvm::IsaPred<PastOp, EarlierOp, TokenOp, PositionOp, ContextOp>);
}

struct PlaceExperts : impl::PlaceExpertsBase<PlaceExperts> {
  using PlaceExpertsBase::PlaceExpertsBase;

  void runOnOperation() override {
    // Entries share layers. One is known by its first weight, whose attributes name it.
    DenseMap<Attribute, int> numbers;
    for (EntryOp entry : getOperation().getOps<EntryOp>()) {
      for (Layer &layer : layersOf(entry)) {
        const Attribute name = layer.front().getWeight().getDefiningOp()->getAttrDictionary();
        if (numbers.try_emplace(name, numbers.size()).first->second < layers)
          llvm::for_each(layer, placeOnHost);
      }
      llvm::for_each(entry.getOps<HashGatherOp>(), placeOnHost);
      for (Operation &op : llvm::reverse(*entry.getBody()))
        if (canFollow(op) && isOnlyReadOnHost(op))
          placeOnHost(&op);
    }
    if (!numbers.empty())
      recordLayers(numbers.size());
  }

  bool canFollow(Operation &op) const {
    auto map = dyn_cast<MapOp>(op);
    return map ? needsOnlyItsInputs(map) : routing && isa<TopKOp>(op);
  }

  void recordLayers(int64_t count) {
    ModuleOp module = getOperation();
    NamedAttrList properties(module->getAttrOfType<DictionaryAttr>(PropertiesAttribute));
    properties.set(ExpertLayersProperty, Builder(module).getI64IntegerAttr(count));
    module->setAttr(PropertiesAttribute, properties.getDictionary(&getContext()));
  }
};

} // namespace
} // namespace mlxcel::dec
