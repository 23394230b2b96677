// matmul(W, x, ids) -> matmul(W, x, ids) {dec.host}, in the first layers that have experts, and the
// same for the first MLPs. A map or a top_k goes along when only the CPU reads it, so that one
// layer is one trip there and back. A hash_gather always goes, since its table stays in the file.
#include "ir/Placement.h"
#include "ir/Properties.h"
#include "passes/CacheExperts.h"
#include "passes/Fusion.h"
#include "passes/Passes.h"
#include "runtime/plan/DeviceLayout.h"
#include "runtime/plan/Placement.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace mlxcel::dec {

#define GEN_PASS_DEF_PLACEEXPERTS
#include "passes/Passes.h.inc"

namespace {

/// Matmuls that move together.
using Layer = SmallVector<MatmulOp>;

/// Those that one choice of experts routes. A dump may have them in a cache already.
SmallVector<Layer> expertsOf(EntryOp entry) {
  llvm::MapVector<Value, Layer> byRouting;
  for (MatmulOp matmul : entry.getOps<MatmulOp>())
    if (matmul.getIds() && !matmul.getPartial())
      byRouting[matmul.getIds()].push_back(matmul);
  return to_vector(llvm::make_second_range(byRouting));
}

bool isDense(MatmulOp matmul) { return !matmul.getIds() && !matmul.getPerHead(); }

/// Whether the value is made only of dense products that do not narrow, which are then in `layer`.
bool findProducts(Value value, int64_t width, Layer &layer) {
  if (auto matmul = value.getDefiningOp<MatmulOp>()) {
    if (!llvm::is_contained(layer, matmul))
      layer.push_back(matmul);
    return isDense(matmul) && widthOf(matmul) >= width && width >= widthOf(matmul.getInput());
  }
  auto map = value.getDefiningOp<MapOp>();
  return isVector(value.getType()) ||
         (map && needsOnlyItsInputs(map) && llvm::all_of(inputsOf(map), [&](Value input) {
            return findProducts(input, width, layer);
          }));
}

/// An MLP widens its input and narrows it again, with no state between. So it has most of a
/// layer's weights, and the CPU can run it while all state stays on the GPU.
SmallVector<Layer> mlpsOf(EntryOp entry) {
  SmallVector<Layer> layers;
  for (MatmulOp down : entry.getOps<MatmulOp>())
    if (Layer layer{down}; isDense(down) && widthOf(down.getInput()) >= widthOf(down) &&
                           findProducts(down.getInput(), widthOf(down.getInput()), layer) &&
                           layer.size() > 1)
      layers.push_back(layer);
  return layers;
}

uint64_t bytesOf(const Layer &layer) {
  uint64_t bytes = 0;
  for (MatmulOp matmul : layer) {
    const WeightType type = matmul.getWeight().getType();
    bytes += deviceWeightBytes({.format = *Format::parse(type.getFormat()),
                                .rows = type.getRows(),
                                .columns = type.getColumns()});
  }
  return bytes;
}

/// Entries share layers. One is known by its first weight, whose attributes name it.
class Numbering {
public:
  int of(Layer &layer) {
    const Attribute name = layer.front().getWeight().getDefiningOp()->getAttrDictionary();
    return numbers.try_emplace(name, numbers.size()).first->second;
  }
  int64_t count() const { return numbers.size(); }

private:
  DenseMap<Attribute, int> numbers;
};

bool isOnlyReadOnHost(Operation &op) {
  return !op.use_empty() && llvm::all_of(op.getUsers(), [&](Operation *user) {
    return isOnHost(op.getBlock()->findAncestorOpInBlock(*user));
  });
}

struct PlaceExperts : impl::PlaceExpertsBase<PlaceExperts> {
  using PlaceExpertsBase::PlaceExpertsBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    Numbering experts, mlps;
    DenseMap<int, uint64_t> residentMlps; // Their bytes.
    for (EntryOp entry : module.getOps<EntryOp>()) {
      for (Layer &layer : expertsOf(entry))
        if (const int number = experts.of(layer);
            number < layers ||
            (cache && failed(cacheExperts(layer, "experts." + std::to_string(number)))))
          llvm::for_each(layer, placeOnHost);
      for (Layer &layer : mlpsOf(entry))
        if (const int number = mlps.of(layer); number < dense)
          llvm::for_each(layer, placeOnHost);
        else
          residentMlps[number] = bytesOf(layer);
      llvm::for_each(entry.getOps<HashGatherOp>(), placeOnHost);
      for (Operation &op : llvm::reverse(*entry.getBody()))
        if (canFollow(op) && isOnlyReadOnHost(op))
          placeOnHost(&op);
    }
    if (experts.count())
      setProperty(module, ExpertLayersProperty, experts.count());
    if (mlps.count()) {
      setProperty(module, DenseLayersProperty, mlps.count());
      setProperty(module, ResidentDenseBytesProperty,
                  int64_t(llvm::sum_of(llvm::make_second_range(residentMlps), uint64_t{0})));
    }
  }

  bool canFollow(Operation &op) const {
    auto map = dyn_cast<MapOp>(op);
    return map ? needsOnlyItsInputs(map) : routing && isa<TopKOp>(op);
  }
};

} // namespace
} // namespace mlxcel::dec
