// launch @k(...) -> launch @k(...) at [offsets]: each result takes the lowest gap among the values
// still live. A result never shares bytes with its launch's inputs, which other blocks may still be
// reading. State is updated in place, so no launch may use a state that has a successor.
#include "passes/Passes.h"

using namespace mlir;

namespace mlxcel::dec {

#define GEN_PASS_DEF_PLANBUFFERS
#include "passes/Passes.h.inc"

namespace {

constexpr int64_t Alignment = 256;

struct Live {
  Value value;
  int64_t bytes;
};

int64_t place(Value value, std::map<int64_t, Live> &arena) {
  const auto bytes = int64_t(llvm::alignTo(widthOf(value) * sizeof(float), Alignment));
  int64_t offset = 0;
  for (const auto &[start, live] : arena) {
    if (offset + bytes <= start)
      break;
    offset = start + live.bytes;
  }
  arena[offset] = {value, bytes};
  return offset;
}

bool isUsedAfter(Value value, Operation *op) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    return op->isBeforeInBlock(op->getBlock()->findAncestorOpInBlock(*user));
  });
}

struct PlanBuffers : impl::PlanBuffersBase<PlanBuffers> {
  void runOnOperation() override {
    std::map<int64_t, Live> arena;
    for (LaunchOp launch : getOperation().getOps<LaunchOp>()) {
      SmallVector<int64_t> offsets;
      for (const Value result : launch.getResults()) {
        const bool elsewhere =
            isState(result.getType()) || llvm::any_of(result.getUsers(), llvm::IsaPred<OutputOp>);
        offsets.push_back(elsewhere ? -1 : place(result, arena));
      }
      launch.setOffsets(offsets);
      std::erase_if(arena,
                    [&](const auto &entry) { return !isUsedAfter(entry.second.value, launch); });

      for (const Value input : launch.getInputs())
        if (isState(input.getType()) &&
            llvm::is_contained(launch.getResultTypes(), input.getType()) &&
            isUsedAfter(input, launch)) {
          launch.emitOpError("updates a state in place, but a later launch reads the old one");
          return signalPassFailure();
        }
    }
  }
};

} // namespace
} // namespace mlxcel::dec
