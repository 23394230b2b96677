#include "codegen/Traffic.h"

#include "codegen/Schedule.h"
#include "ir/CacheFormats.h"
#include "ir/Hooks.h"
#include "ir/Placement.h"
#include "kernels/common/Arguments.h"
#include "kernels/common/Sampling.h"
#include "runtime/plan/DeviceLayout.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlxcel::dec;

namespace mlxcel {

TensorSlice sliceOf(WeightType weight) {
  return {.format = *Format::parse(weight.getFormat()),
          .experts = weight.getExperts(),
          .rows = weight.getRows(),
          .columns = weight.getColumns()};
}

uint64_t weightBytes(const TensorSlice &slice, bool multiplied, const Target &target) {
  return target.isCuda() ? deviceWeightBytes(slice) : cpuWeightBytes(slice, multiplied, target);
}

static uint64_t blockBytes(CacheType cache) {
  return kernels::cacheBlockBytes(cache.getHeads(), int(cache.getHeadSize()),
                                  cacheBits(cache.getFormat()), cache.getSides());
}

static uint64_t positionBytes(CacheType cache) { return blockBytes(cache) / kernels::CacheBlock; }

static uint64_t blockBytes(RunKeysType keys) {
  return kernels::runKeysBytes(keys.getSize(), int(keys.getSpan()));
}

static uint64_t matrixBytes(RecurrentType state) {
  return kernels::recurrentFloats(state.getHeads(), state.getKeySize(), state.getValueSize()) *
         sizeof(float);
}

StateLayout layoutOf(Type state, const Plan &plan) {
  using enum StateLayout::Kind;
  const int sequenceRows = plan.contract.sequenceRows;
  return llvm::TypeSwitch<Type, StateLayout>(state)
      .Case([&](CacheType cache) {
        const int ring = kernels::ringBlocks(int(cache.getWindow()), plan.target.prefillRows);
        return StateLayout{ring ? Ring : Paged, *Format::parse(cache.getFormat()),
                           std::max(ring, 1) * blockBytes(cache)};
      })
      .Case([](RunKeysType keys) { return StateLayout{Paged, {Encoding::F16}, blockBytes(keys)}; })
      .Case([&](HistoryType history) {
        return StateLayout{
            PerSlot, {}, sizeof(float) * kernels::historyRing(sequenceRows) * history.getWidth()};
      })
      .Case([&](RecurrentType recurrent) {
        const uint64_t log =
            kernels::logFloats(kernels::logRing(sequenceRows), recurrent.getHeads(),
                               int(recurrent.getKeySize()), int(recurrent.getValueSize()));
        return StateLayout{PerSlot, {}, matrixBytes(recurrent) + log * sizeof(float)};
      })
      .Case([](SamplerType) { return StateLayout{PerSlot, {}, sizeof(kernels::SamplerSettings)}; })
      .Case([](TokensType) { return StateLayout{Flat, {}, kernels::CacheBlock * sizeof(int)}; });
}

static void countMatmul(MatmulOp matmul, const Target &target, bool expandsWeights,
                        Kernel &kernel) {
  TensorSlice chosen = sliceOf(matmul.getWeight().getType());
  Work &work = kernel.work;
  kernel.category = matmul.getIds() || kernel.category == "experts" ? "experts" : "projections";
  // Only one side runs a choice, and which one is not known here. So all count as found in the
  // cache.
  if (matmul.getPartial() && isOnHost(matmul->getParentOp()))
    return;
  if (matmul.getIds()) {
    work.expertShare = double(widthOf(matmul.getIds())) / double(chosen.experts);
    chosen.experts = widthOf(matmul.getIds());
    work.expertBytes += weightBytes(chosen, true, target);
  }
  kernel.bytes += weightBytes(chosen, true, target);
  (expandsWeights || chosen.format.multipliesFloats() ? work.floatProducts
                                                      : work.integerProducts) +=
      chosen.experts * chosen.rows * chosen.columns;
}

void countTraffic(KernelOp op, const Target &target, KernelUse use, Kernel &kernel) {
  const bool expandsWeights = target.isCuda() && use.prefill && !use.isShortPiece;
  const int stepsPerStore = target.isCuda() && !use.prefill ? kernels::StatePeriod : 1;
  Work &work = kernel.work;
  for (const Value argument : op.getBody()->getArguments())
    if (isVector(argument.getType()))
      kernel.bytes += widthOf(argument) * sizeof(float);
    else if (auto history = dyn_cast<HistoryType>(argument.getType())) {
      uint64_t lags = 0;
      for (Operation *user : argument.getUsers())
        lags = std::max(lags, cast<PastOp>(user).getLag());
      work.sequenceBytes += (lags + 1) * history.getWidth() * sizeof(float);
    }

  kernel.category = "maps";
  for (const Anchor anchor : op.getOps<Anchor>())
    llvm::TypeSwitch<Operation *>(anchor)
        .Case([&](GatherOp gather) {
          const TensorSlice table = sliceOf(gather.getTable().getType());
          work.rowBytes +=
              widthOf(gather) / table.columns * (weightBytes(table, false, target) / table.rows);
          kernel.category = "embedding";
        })
        .Case([&](HashGatherOp gather) {
          const TensorSlice table = sliceOf(gather.getTable().getType());
          work.rowBytes += gather.getHeads() * (weightBytes(table, false, target) / table.rows);
          kernel.category = "embedding";
        })
        .Case([&](MatmulOp matmul) { countMatmul(matmul, target, expandsWeights, kernel); })
        .Case([&](TopKOp choice) {
          kernel.category = widthOf(choice.getInput()) > WidestNarrowTopK ? "sampling" : "experts";
        })
        .Case([&](FindCachedOp) { kernel.category = "experts"; })
        .Case([&](CollectOp) { kernel.category = "collectives"; })
        .Case([&](TopRunsOp choice) {
          kernel.bytesPerPosition = blockBytes(choice.getKeys().getType()) / kernels::CacheBlock;
          work.productsPerPosition =
              widthOf(choice.getQuery()) / choice.getKeys().getType().getSpan();
          kernel.category = "attention";
        })
        .Case([&](AttentionOp attention) {
          const CacheType cache = attention.getCache().getType();
          work.rowBytes += positionBytes(cache);
          kernel.bytesPerPosition = attention.getQuery() ? positionBytes(cache) : 0;
          if (attention.getQuery())
            work.productsPerPosition =
                widthOf(attention.getQuery()) + widthOf(attention.getResult());
          kernel.window = std::get<AttentionShape>(shapeOf(op)).mostSeen();
          kernel.category = "attention";
        })
        .Case([&](RecurrenceOp recurrence) {
          const uint64_t bytes = matrixBytes(recurrence.getState().getType());
          work.sequenceBytes += bytes + bytes / stepsPerStore;
          // The update and the query use each value of the state, and with a rate so does the key.
          work.floatProducts += (recurrence.getRate() ? 3 : 2) * (bytes / sizeof(float));
          kernel.category = "recurrence";
        })
        .Case<SampleOp, ProposeOp, ExtendHeadOp>([&](auto) { kernel.category = "sampling"; });
  kernel.bytes += work.rowBytes + work.sequenceBytes;
}

} // namespace mlxcel
