// !dec.cache<..., f16> -> !dec.cache<..., q8_0>, wherever that type occurs. A cache that the IR
// already gives another format keeps it.
#include "ir/CacheFormats.h"
#include "passes/Passes.h"

#include "mlir/IR/AttrTypeSubElements.h"

using namespace mlir;

namespace mlxcel::dec {

#define GEN_PASS_DEF_QUANTIZECACHES
#include "passes/Passes.h.inc"

namespace {

struct QuantizeCaches : impl::QuantizeCachesBase<QuantizeCaches> {
  using QuantizeCachesBase::QuantizeCachesBase;

  void runOnOperation() override {
    if (!cacheBits(format)) {
      getOperation().emitError("a cache cannot hold '") << format << "'";
      return signalPassFailure();
    }
    AttrTypeReplacer replacer;
    replacer.addReplacement([&](CacheType cache) {
      return cache.getFormat() != "f16"
                 ? cache
                 : CacheType::get(&getContext(), cache.getHeads(), cache.getHeadSize(), format,
                                  cache.getWindow(), cache.getLatent());
    });
    replacer.recursivelyReplaceElementsIn(getOperation(), /*replaceAttrs=*/true,
                                          /*replaceLocs=*/false, /*replaceTypes=*/true);
  }
};

} // namespace
} // namespace mlxcel::dec
