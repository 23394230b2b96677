// launch @k(...) -> launch @k(...) overlaps; not with a launch that writes what @k touches before
// its wait, or that reads what @k writes by then. Programs leave launches out, so every earlier
// launch is judged, and those that would race are listed.
#include "ir/Placement.h"
#include "passes/Passes.h"

#include <set>

using namespace mlir;

namespace mlxcel::dec {

#define GEN_PASS_DEF_PLANOVERLAP
#include "passes/Passes.h.inc"

namespace {

/// A state's name, any other value, or null for the row table.
using Memory = const void *;
constexpr Memory RowTable = nullptr;

struct Touch {
  Memory memory;
  Access early, ever;
};

/// The memory of `value`. A launch's state result is the same as its operand of that type.
Memory memoryOf(Value value) {
  if (auto state = value.getDefiningOp<StateOp>())
    return state.getNameAttr().getAsOpaquePointer();
  if (auto launch = value.getDefiningOp<LaunchOp>(); launch && isState(value.getType()))
    for (const Value input : launch.getInputs())
      if (input.getType() == value.getType())
        return memoryOf(input);
  return value.getAsOpaquePointer();
}

SmallVector<Touch> touchesOf(LaunchOp launch, KernelOp kernel) {
  SmallVector<Touch> touches{{RowTable, Access::Read, Access::Read}};
  kernel.walk([&](Overlapping op) {
    if (op.advancesRows())
      touches.push_back({RowTable, Access::None, Access::Write});
    for (OpOperand &operand : op->getOpOperands())
      if (auto argument = dyn_cast<BlockArgument>(operand.get()))
        touches.push_back({memoryOf(launch.getInputs()[argument.getArgNumber()]),
                           op.getEarlyAccess(operand), op.getAccess(operand)});
  });
  for (auto [result, yielded] :
       llvm::zip(launch.getResults(), kernel.getBody()->back().getOperands())) {
    // The CPU's results reach the GPU by a copy, which promises nothing before it ends.
    auto producer = yielded.getDefiningOp<Overlapping>();
    const bool isReady =
        producer && producer.storesBeforeRelease(cast<OpResult>(yielded)) && !isOnHost(kernel);
    if (!isState(result.getType()) && !isReady)
      touches.push_back({memoryOf(result), Access::None, Access::Write});
  }
  return touches;
}

struct PlanOverlap : impl::PlanOverlapBase<PlanOverlap> {
  void runOnOperation() override {
    const SymbolTable kernels(getOperation()->getParentOp());
    // The numbers of the launches so far that do so to each memory.
    DenseMap<Memory, SmallVector<int64_t>> readers, writers;
    int64_t number = 0;
    for (LaunchOp launch : getOperation().getOps<LaunchOp>()) {
      const SmallVector<Touch> touches =
          touchesOf(launch, kernels.lookup<KernelOp>(launch.getKernel()));
      std::set<int64_t> distances;
      const auto racesWith = [&](ArrayRef<int64_t> others) {
        for (const int64_t other : others)
          distances.insert(number - other);
      };
      for (const Touch &touch : touches) {
        if (touch.early != Access::None)
          racesWith(writers[touch.memory]);
        if (touch.early == Access::Write)
          racesWith(readers[touch.memory]);
      }
      launch.setRaces(llvm::to_vector(distances));
      for (const Touch &touch : touches)
        (touch.ever == Access::Write ? writers : readers)[touch.memory].push_back(number);
      ++number;
    }
  }
};

} // namespace
} // namespace mlxcel::dec
