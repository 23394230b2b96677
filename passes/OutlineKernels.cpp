// fusion { ... } -> launch @kernel(inputs). Weights are arguments, so equal layers share a kernel.
#include "ir/Hooks.h"
#include "ir/Placement.h"
#include "passes/Fusion.h"
#include "passes/Origin.h"
#include "passes/Passes.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace mlxcel::dec {

#define GEN_PASS_DEF_OUTLINEKERNELS
#include "passes/Passes.h.inc"

namespace {

/// "mlp_norm_matvec": the last word of the anchor's scope, then what the kernel does.
std::string readableName(KernelOp kernel) {
  Anchor anchor = mainAnchor(kernel);
  const auto first = dyn_cast<FusedLoc>(kernel.getLoc());
  const StringRef scope = scopeOf(anchor  ? anchor.getLoc()
                                  : first ? first.getLocations().back()
                                          : kernel.getLoc());
  const StringRef word = scope.substr(scope.rfind('.') + 1);
  const auto isNamePart = [](char c) { return llvm::isAlnum(c) || c == '_'; };

  SmallVector<StringRef> words;
  if (isOnHost(kernel))
    words.push_back("host");
  if (!word.empty() && llvm::isAlpha(word.front()) && llvm::all_of(word, isNamePart) &&
      word != skeletonOf(kernel))
    words.push_back(word);
  if ((!anchor || isa<MatmulOp>(anchor)) &&
      llvm::any_of(hooksOf(kernel), [](MapOp hook) { return hook.getSpan(); }))
    words.push_back("norm");
  if (llvm::any_of(kernel.getOps<MatmulOp>(), [](MatmulOp op) { return bool(op.getIds()); }))
    words.push_back("experts");
  words.push_back(skeletonOf(kernel));
  return llvm::join(words, "_");
}

struct OutlineKernels : impl::OutlineKernelsBase<OutlineKernels> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    llvm::StringMap<KernelOp> kernels;
    for (EntryOp entry : to_vector(module.getOps<EntryOp>()))
      for (FusionOp fusion : to_vector(entry.getOps<FusionOp>())) {
        const SmallVector<Value> inputs = inputsOf(fusion);
        OpBuilder builder(*module.getOps<EntryOp>().begin());
        auto kernel =
            KernelOp::create(builder, fusion.getLoc(), "unnamed", nullptr, nullptr, nullptr);
        kernel.getRegion().takeBody(fusion.getRegion());
        if (isOnHost(fusion))
          placeOnHost(kernel);
        for (const Value input : inputs)
          replaceAllUsesInRegionWith(input,
                                     kernel.getBody()->addArgument(input.getType(), input.getLoc()),
                                     kernel.getRegion());

        const auto [equal, isNew] = kernels.try_emplace(keyOf(kernel), kernel);
        if (isNew)
          kernel.setSymName(unusedName(readableName(kernel)));
        else
          kernel.erase();

        builder.setInsertionPoint(fusion);
        const std::string origin = originOf(fusion.getLoc());
        fusion->replaceAllUsesWith(LaunchOp::create(
            builder, fusion.getLoc(), fusion.getResultTypes(), equal->second.getSymName(), inputs,
            origin.empty() ? nullptr : builder.getStringAttr(origin), nullptr, nullptr));
        fusion.erase();
      }
  }

  std::string unusedName(const std::string &stem) {
    std::string name = stem;
    for (int number = 2; getOperation().lookupSymbol(name); ++number)
      name = stem + "_" + std::to_string(number);
    return name;
  }
};

} // namespace
} // namespace mlxcel::dec
