#include "ir/Hooks.h"

#include "ir/CacheFormats.h"
#include "ir/Placement.h"
#include "ir/ValueNames.h"
#include "kernels/common/Arguments.h"
#include "runtime/support/Digest.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

#include <utility>

using namespace mlir;

namespace mlxcel::dec {

SmallVector<MapOp> hooksOf(KernelOp kernel) { return to_vector(kernel.getOps<MapOp>()); }

SmallVector<Value> anchorResultsOf(MapOp map) {
  SetVector<Value> results;
  for (ReadOp read : map.getOps<ReadOp>())
    if (read.getTensor().getDefiningOp<Anchor>())
      results.insert(read.getTensor());
  return to_vector(results);
}

Anchor mainAnchor(Operation *kernel) {
  Anchor last; // Routing comes before what it routes.
  for (const Anchor anchor : kernel->getRegion(0).getOps<Anchor>())
    last = anchor;
  return last;
}

StringRef skeletonOf(Operation *kernel) {
  Anchor anchor = mainAnchor(kernel);
  return anchor ? anchor.getSkeleton() : "map";
}

int operandIndex(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value))
    return int(argument.getArgNumber());
  Block *body = value.getParentBlock();
  int index = int(body->getNumArguments());
  for (const Value yielded : body->back().getOperands()) {
    if (isState(yielded.getType()))
      continue;
    if (yielded == value)
      return index;
    ++index;
  }
  return -1;
}

static LogicalResult verifyAnchor(Anchor anchor, Anchor main) {
  auto matmul = dyn_cast<MatmulOp>(*anchor);
  if (anchor != main && !(isa<MatmulOp>(main) && isa<MatmulOp, TopKOp>(anchor)))
    return anchor.emitOpError("cannot share a kernel with another anchor");
  for (OpOperand &operand : anchor->getOpOperands()) {
    auto hook = operand.get().getDefiningOp<MapOp>();
    if (!anchor.takesHook(operand)) {
      if (!isa<BlockArgument>(operand.get()) && !(matmul && operand.get() == matmul.getIds()))
        return anchor.emitOpError("takes no hook for operand ") << operand.getOperandNumber();
    } else if (!hook || hook.getResult(0) != operand.get() || !anchorResultsOf(hook).empty()) {
      return anchor.emitOpError("needs the first result of an input hook as operand ")
             << operand.getOperandNumber();
    } else if (hook.getSpan() && !anchor.canReduce(operand, hook.getSpan())) {
      return anchor.emitOpError("cannot reduce over ") << hook.getSpan() << " columns";
    }
  }
  for (const Value result : anchor->getResults()) {
    if (isState(result.getType()))
      continue;
    llvm::SmallDenseSet<Operation *> readers;
    for (Operation *user : result.getUsers())
      readers.insert(user->getParentOp());
    if (anchor.takesEpilogue() ? readers.size() != 1 || !isa<MapOp>(*readers.begin())
                               : operandIndex(result) < 0)
      return anchor.emitOpError("must pass each result to one epilogue or, taking none, yield it");
  }
  return success();
}

static LogicalResult verifyHook(MapOp map, bool alone) {
  for (ColumnAccess access : map.getOps<ColumnAccess>()) {
    const Value tensor = access.getAccessed();
    auto anchor = tensor.getDefiningOp<Anchor>();
    if (!isa<BlockArgument>(tensor) &&
        !(anchor && anchor.takesEpilogue() && access.getIndexMap() &&
          isa<AffineDimExpr>(access.getIndexMap()) && widthOf(tensor) == map.getWidth()))
      return access.emitOpError("must read an argument, or its own column of the anchor's result");
  }
  if (!anchorResultsOf(map).empty())
    return map.getSpan() ? map.emitOpError("is an epilogue, and cannot reduce") : success();
  if (!alone && llvm::none_of(map->getUsers(), llvm::IsaPred<Anchor>))
    return map.emitOpError("is no hook of the kernel's anchor");
  return success();
}

LogicalResult verifyHooks(KernelOp kernel) {
  const Anchor main = mainAnchor(kernel);
  llvm::SmallDenseSet<Value> routings;
  for (Operation &op : kernel.getBody()->without_terminator()) {
    if (auto anchor = dyn_cast<Anchor>(op)) {
      if (failed(verifyAnchor(anchor, main)))
        return failure();
    } else if (!isa<MapOp>(op)) {
      return op.emitOpError("is neither an anchor nor a map");
    } else if (failed(verifyHook(cast<MapOp>(op), !main && hooksOf(kernel).size() == 1))) {
      return failure();
    }
    for (const Value value : llvm::concat<Value>(op.getOperands(), op.getResults()))
      if (isIdRows(value.getType()) && !isa<FindCachedOp>(op))
        routings.insert(value);
  }
  if (routings.size() > 1)
    return kernel.emitOpError("has more than one routing");
  const OperandRange results = kernel.getBody()->back().getOperands();
  const llvm::SmallDenseSet<Value> distinct(results.begin(), results.end());
  if ((!main && results.empty()) || distinct.size() != results.size() ||
      llvm::any_of(results, llvm::IsaPred<BlockArgument>))
    return kernel.emitOpError("must yield values that it computes, each once");
  if (kernel.getBody()->getNumArguments() + results.size() > kernels::MaxOperands)
    return kernel.emitOpError("has more than ") << kernels::MaxOperands << " operands";
  return success();
}

std::string hookName(MapOp hook) {
  const StringRef role = roleOf(hook);
  const auto earlier = llvm::count_if(hook->getBlock()->getOps<MapOp>(), [&](MapOp other) {
    return other->isBeforeInBlock(hook) && roleOf(other) == role;
  });
  return llvm::convertToCamelFromSnakeCase(role, /*capitalizeFirst=*/true) + "Hook" +
         (earlier ? std::to_string(earlier + 1) : "");
}

/// The operand, if a map is only the sum of its rows and something else.
static int addendOf(MapOp map) {
  auto sum = map.getBody()->back().getOperand(0).getDefiningOp<arith::AddFOp>();
  if (!sum || llvm::range_size(map.getBody()->without_terminator()) != 3)
    return -1;
  for (const Value term : sum.getOperands())
    if (auto read = term.getDefiningOp<ReadOp>();
        read && isa<BlockArgument>(read.getTensor()) && read.getColumns().isIdentity() &&
        read.getTensor().getType() == map.getResult(0).getType())
      return operandIndex(read.getTensor());
  return -1;
}

/// The operand, if a map only gives its rows.
static int sourceOf(MapOp map) {
  auto read = map.getBody()->back().getOperand(0).getDefiningOp<ReadOp>();
  const bool copies = read && map.getNumResults() == 1 && isa<BlockArgument>(read.getTensor()) &&
                      read.getColumns().isIdentity() &&
                      read.getTensor().getType() == map.getResult(0).getType();
  return copies ? operandIndex(read.getTensor()) : -1;
}

static HookShape hookShape(MapOp map) {
  const auto isStored = [](Value result) { return operandIndex(result) >= 0; };
  const bool isOneToOne = map.getNumResults() == 1 && anchorResultsOf(map).size() == 1;
  const int addend = isOneToOne ? addendOf(map) : -1;
  const bool copies =
      isOneToOne && (addend >= 0 || llvm::hasSingleElement(map.getBody()->without_terminator()));
  return {.name = hookName(map),
          .width = int(map.getWidth()),
          .reductions = int(llvm::range_size(map.getOps<ReduceOp>())),
          .span = int(std::max<int64_t>(map.getSpan(), 1)),
          .reads = int(llvm::range_size(map.getOps<ColumnAccess>())),
          .stores = llvm::any_of(map.getResults(), isStored) || !map.getOps<PastOp>().empty(),
          .copiesTo = copies ? operandIndex(map.getResult(0)) : -1,
          .addend = addend,
          .copiesFrom = sourceOf(map)};
}

static std::optional<HookShape> inputHook(Value operand) {
  return operand ? std::optional(hookShape(operand.getDefiningOp<MapOp>())) : std::nullopt;
}

static std::optional<HookShape> epilogueOf(Value result) {
  return result ? std::optional(hookShape(result.user_begin()->getParentOfType<MapOp>()))
                : std::nullopt;
}

static Format formatOf(WeightType weight) { return *Format::parse(weight.getFormat()); }

static TopKShape topKShape(TopKOp op) {
  return {*inputHook(op.getInput()), int(widthOf(op.getIds())), op.getSoftmax(),
          operandIndex(op.getIds()), operandIndex(op.getValues())};
}

static MatmulShape matmulShape(KernelOp kernel) {
  MatmulShape shape;
  SetVector<Value> inputs;
  for (const MapOp hook : hooksOf(kernel)) {
    MatmulPart part{hookShape(hook), {}};
    for (const Value result : anchorResultsOf(hook)) {
      auto matmul = result.getDefiningOp<MatmulOp>();
      if (inputs.insert(matmul.getInput()))
        shape.inputs.push_back(*inputHook(matmul.getInput()));
      const WeightType weight = matmul.getWeight().getType();
      MatmulTerm term{
          formatOf(weight),         operandIndex(matmul.getWeight()),
          int(weight.getExperts()), int(weight.getRows()),
          int(weight.getColumns()), int(llvm::find(inputs, matmul.getInput()) - inputs.begin())};
      if (const Value ids = matmul.getIds()) {
        term.routing = matmul.getSummed() ? Routed::Summed : Routed::Each;
        shape.chosen = int(widthOf(ids));
        shape.idsOperand = operandIndex(ids);
        shape.isPartial |= matmul.getPartial();
        if (auto topK = ids.getDefiningOp<TopKOp>())
          shape.topK = topKShape(topK);
      }
      if (matmul.getPerHead()) {
        term.heads = std::exchange(term.experts, 1);
        term.rows *= term.heads;
      }
      part.terms.push_back(term);
    }
    if (!part.terms.empty())
      shape.parts.push_back(part);
  }
  return shape;
}

KernelShape shapeOf(KernelOp kernel) {
  const Anchor anchor = mainAnchor(kernel);
  if (!anchor)
    return MapShape{hookShape(hooksOf(kernel).front())};
  return TypeSwitch<Operation *, KernelShape>(anchor)
      .Case([](GatherOp op) {
        const WeightType table = op.getTable().getType();
        return GatherShape{.format = formatOf(table),
                           .tableOperand = operandIndex(op.getTable()),
                           .rows = int(table.getRows()),
                           .epilogue = *epilogueOf(op.getResult()),
                           .idsOperand = op.getIds() ? operandIndex(op.getIds()) : -1,
                           .count = op.getIds() ? int(widthOf(op.getIds())) : 1};
      })
      .Case([](HashGatherOp op) {
        return HashGatherShape{.input = *inputHook(op.getTokens()),
                               .epilogue = *epilogueOf(op.getResult()),
                               .tableOperand = operandIndex(op.getTable()),
                               .rows = int(op.getTable().getType().getRows()),
                               .heads = int(op.getHeads()),
                               .multipliersOperand = operandIndex(op.getMultipliers()),
                               .sizesOperand = operandIndex(op.getSizes()),
                               .offsetsOperand = operandIndex(op.getOffsets())};
      })
      .Case([&](MatmulOp) { return matmulShape(kernel); })
      .Case([](TopKOp op) { return topKShape(op); })
      .Case([](FindCachedOp op) {
        return FindCachedShape{.count = int(widthOf(op.getIds())),
                               .idsOperand = operandIndex(op.getIds()),
                               .tableOperand = operandIndex(op.getTable()),
                               .placesOperand = operandIndex(op.getPlaces()),
                               .missedOperand = operandIndex(op.getMissed())};
      })
      .Case([](CollectOp op) {
        return CollectShape{.epilogue = *epilogueOf(op.getResult()),
                            .inputOperand = operandIndex(op.getInput()),
                            .width = int(widthOf(op.getInput())),
                            .ranks = int(op.getRanks()),
                            .summed = op.getSummed()};
      })
      .Case([](TopRunsOp op) {
        return TopRunsShape{.query = *inputHook(op.getQuery()),
                            .key = *inputHook(op.getKey()),
                            .keysOperand = operandIndex(op.getKeys()),
                            .idsOperand = operandIndex(op.getIds()),
                            .count = int(widthOf(op.getIds())),
                            .span = int(op.getKeys().getType().getSpan())};
      })
      .Case([](AttentionOp op) {
        const CacheType cache = op.getCache().getType();
        return AttentionShape{.query = inputHook(op.getQuery()),
                              .key = inputHook(op.getKey()),
                              .value = inputHook(op.getValue()),
                              .epilogue = epilogueOf(op.getResult()),
                              .cacheOperand = operandIndex(op.getCache()),
                              .cacheBits = cacheBits(cache.getFormat()),
                              .sides = cache.getSides(),
                              .heads = int(op.getHeads()),
                              .kvHeads = int(cache.getHeads()),
                              .headSize = int(cache.getHeadSize()),
                              .window = int(cache.getWindow()),
                              .hasScore = !op.getScore().empty(),
                              .hasMask = !op.getMask().empty(),
                              .sinksOperand = op.getSinks() ? operandIndex(op.getSinks()) : -1,
                              .runsOperand = op.getRuns() ? operandIndex(op.getRuns()) : -1,
                              .runs = op.getRuns() ? int(widthOf(op.getRuns())) : 0,
                              .span = int(op.getSpan())};
      })
      .Case([](RecurrenceOp op) {
        const RecurrentType state = op.getState().getType();
        return RecurrenceShape{.query = *inputHook(op.getQuery()),
                               .key = *inputHook(op.getKey()),
                               .value = *inputHook(op.getValue()),
                               .decay = *inputHook(op.getDecay()),
                               .epilogue = *epilogueOf(op.getResult()),
                               .rate = inputHook(op.getRate()),
                               .stateOperand = operandIndex(op.getState()),
                               .keyHeads = int(widthOf(op.getKey()) / state.getKeySize()),
                               .heads = int(state.getHeads()),
                               .keySize = int(state.getKeySize()),
                               .valueSize = int(state.getValueSize()),
                               .tiledHeads = op.getTiled()};
      })
      .Case([](ExtendHeadOp op) {
        const WeightType table = op.getTable().getType();
        return ExtendHeadShape{.format = formatOf(table),
                               .tableOperand = operandIndex(op.getTable()),
                               .rows = int(table.getRows()),
                               .columns = int(table.getColumns()),
                               .cut = int(widthOf(op.getLogits())),
                               .inputOperand = operandIndex(op.getInput()),
                               .logitsOperand = operandIndex(op.getLogits()),
                               .tokensOperand = operandIndex(op.getTokens()),
                               .resultOperand = operandIndex(op.getResult())};
      })
      .Case([](ProposeOp op) {
        return SampleShape{operandIndex(op.getScores()),
                           int(widthOf(op.getScores())),
                           operandIndex(op.getSampler()),
                           operandIndex(op.getTokens()),
                           operandIndex(op.getResult()),
                           op.getCandidates() ? operandIndex(op.getCandidates()) : -1};
      })
      .Case([](SampleOp op) {
        return SampleShape{operandIndex(op.getLogits()), int(widthOf(op.getLogits())),
                           op.getSampler() ? operandIndex(op.getSampler()) : -1,
                           op.getTokens() ? operandIndex(op.getTokens()) : -1};
      });
}

std::string keyOf(KernelOp kernel) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  OwningOpRef<KernelOp> unlabelled = kernel.clone();
  for (MapOp map : unlabelled->getOps<MapOp>())
    map.removeLabelAttr();
  unlabelled->getOperation()->print(stream, OpPrintingFlags().assumeVerified().useLocalScope());
  // The first line holds the name and the attributes.
  return digest({std::string_view(text).substr(text.find('\n')), isOnHost(kernel) ? "host" : ""});
}

std::string tuningKeyOf(KernelOp kernel) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  for (Anchor anchor : kernel.getOps<Anchor>()) {
    stream << anchor->getName() << anchor->getAttrDictionary();
    llvm::interleaveComma(anchor->getOperandTypes(), stream);
  }
  return digest({text, isOnHost(kernel) ? "host" : ""});
}

} // namespace mlxcel::dec
