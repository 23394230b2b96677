#include "passes/ranks/Demands.h"

#include "ir/IndexMaps.h"
#include "ir/Shares.h"
#include "passes/Fusion.h"

#include "llvm/ADT/TypeSwitch.h"

#include <set>

using namespace mlir;

namespace mlxcel::dec {
namespace {

/// Where value heads take turns with the key heads, a rank's lie in as many runs as there are
/// turns.
constexpr int64_t MostRuns = 8;

Held mapped(const Held &from, int64_t size, function_ref<int64_t(int64_t)> index) {
  Held to(size);
  for (const unsigned each : from.set_bits())
    to.set(index(each));
  return to;
}

Division each(const Division &division, function_ref<Held(const Held &)> change) {
  return llvm::map_to_vector<2>(division, change);
}

Held repeated(const Held &slice, int64_t times) {
  Held all(slice.size() * times);
  for (int64_t time = 0; time < times; ++time)
    for (const unsigned column : slice.set_bits())
      all.set(time * slice.size() + column);
  return all;
}

bool isWhole(const Division &division) { return division.front().all(); }

/// Unless all the ranks hold equally many, and some, they hold all.
Division balanced(Division division) {
  const auto counts = llvm::map_range(division, [](const Held &held) { return held.count(); });
  if (!llvm::all_equal(counts) || division.front().none())
    for (Held &held : division)
      held.set();
  return division;
}

/// Whether the heads still find their key heads, once both are numbered afresh.
bool keepsPairs(const Held &heads, const Held &keyHeads, bool tiled) {
  const SmallVector<unsigned> own = to_vector(heads.set_bits()),
                              keys = to_vector(keyHeads.set_bits());
  const auto keyOf = [&](size_t head, size_t count, size_t keyCount) {
    return tiled ? head % keyCount : head / (count / keyCount);
  };
  return own.size() % keys.size() == 0 && llvm::all_of(llvm::seq(own.size()), [&](size_t index) {
           return keys[keyOf(index, own.size(), keys.size())] ==
                  keyOf(own[index], heads.size(), keyHeads.size());
         });
}

/// The heads as they are if they keep their pairs, and else all that use those key heads.
Division pairedWith(const Division &heads, const Division &keyHeads, bool tiled) {
  if (llvm::all_of_zip(heads, keyHeads, [&](const Held &own, const Held &keys) {
        return keepsPairs(own, keys, tiled);
      }))
    return heads;
  const int64_t group = heads.front().size() / keyHeads.front().size();
  return each(keyHeads, [&](const Held &keys) {
    return tiled ? repeated(keys, group) : columnsOf(keys, group);
  });
}

/// Only a parameter can be cut down to some heads, and hooks would see the heads' new numbers.
bool needsAllHeads(AttentionOp attention) {
  const Value sinks = attention.getSinks();
  return (sinks && !(sinks.getDefiningOp<ParameterOp>() && sinks.hasOneUse())) ||
         llvm::any_of(attention->getRegions(), [](Region &hook) {
           return !hook.empty() &&
                  (!hook.getArgument(0).use_empty() || !hook.getOps<ReadOp>().empty());
         });
}

bool isTensor(Value value) { return isa<RankedTensorType>(value.getType()); }

bool leadsToSampler(Value value) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    auto map = user->getParentOfType<MapOp>();
    return isa<SampleOp, ProposeOp, ExtendHeadOp>(user) ||
           (map && map->getResult(0).getType() == value.getType() && !map.getSpan() &&
            llvm::hasSingleElement(map.getOps<ReadOp>()) && leadsToSampler(map.getResult(0)));
  });
}

class Walk {
public:
  Walk(int ranks, llvm::StringMap<Division> heads) : ranks(ranks) {
    found.heads = std::move(heads);
  }

  void over(EntryOp entry) {
    for (Operation &op : llvm::reverse(*entry.getBody()))
      visit(&op);
  }

  Demands found;

private:
  /// A trial of one cut, which goes only as far as the matmuls before it.
  explicit Walk(const Walk *base) : ranks(base->ranks), base(base) {}

  Division &demandOn(Value value) {
    const auto [entry, isNew] = found.columns.try_emplace(value);
    if (isNew)
      entry->second = base && base->found.columns.contains(value)
                          ? base->found.columns.at(value)
                          : Division(ranks, Held(widthOf(value)));
    return entry->second;
  }

  void need(Value value, const Division &more) {
    if (!value)
      return;
    for (auto [held, added] : llvm::zip(demandOn(value), more))
      held |= added;
    if (base)
      pending.insert(value.getDefiningOp());
  }

  void needWhole(Value value) {
    if (value && isTensor(value))
      need(value, Division(ranks, Held(widthOf(value), true)));
  }

  void needHeads(Value value, const Division &heads) {
    if (value)
      need(value, each(heads, [&](const Held &held) {
             return columnsOf(held, widthOf(value) / held.size());
           }));
  }

  Division neededHeads(Value value, int64_t size) {
    return balanced(each(demandOn(value), [&](const Held &held) { return headsOf(held, size); }));
  }

  /// Gives all that the state must hold by now.
  Division keep(Value state, Division heads) {
    const StringRef name = stateNameOf(state);
    for (const Walk *walk : {base, static_cast<const Walk *>(this)})
      if (walk && walk->found.heads.contains(name))
        for (auto [held, earlier] : llvm::zip(heads, walk->found.heads.at(name)))
          held |= earlier;
    return found.heads[name] = heads.front().none() ? heads : balanced(heads);
  }

  void visit(Operation *op) {
    llvm::TypeSwitch<Operation *>(op)
        .Case<MapOp, MatmulOp, AttentionOp, RecurrenceOp>([&](auto own) { visitOwn(own); })
        .Case([&](ParameterOp parameter) { demandOn(parameter) = balanced(demandOn(parameter)); })
        .Default([&](Operation *) { replicate(op); });
  }

  void replicate(Operation *op) {
    for (const Value result : op->getResults())
      if (isTensor(result))
        demandOn(result) = Division(ranks, Held(widthOf(result), true));
    for (const Value input : inputsOf(op))
      needWhole(input);
  }

  void visitOwn(MapOp map) {
    const Value result = map.getResult(0);
    const int64_t span = std::max<int64_t>(map.getSpan(), 1);
    const Division own =
        each(neededHeads(result, span), [&](const Held &runs) { return columnsOf(runs, span); });
    if (isWhole(own) || map.getNumResults() > 1)
      return replicate(map);
    demandOn(result) = own;
    for (ColumnAccess access : map.getOps<ColumnAccess>()) {
      const Value tensor = access.getAccessed();
      const auto index = access->getAttrOfType<AffineMapAttr>("columns");
      if (!index) {
        needWhole(tensor);
        continue;
      }
      need(tensor, each(own, [&](const Held &held) {
             return mapped(held, widthOf(tensor), [&](int64_t column) {
               return evaluate(index.getValue().getResult(0), column);
             });
           }));
    }
  }

  void visitOwn(MatmulOp matmul) {
    const WeightType weight = matmul.getWeight().getType();
    const Value result = matmul.getResult();
    Division own;
    if (matmul.getPerHead()) {
      own = neededHeads(result, weight.getRows());
      needHeads(result, own);
      needHeads(matmul.getInput(), own);
    } else {
      own = balanced(each(demandOn(result),
                          [&](const Held &held) { return inAnySlice(held, weight.getRows()); }));
      demandOn(result) = each(own, [&](const Held &rows) {
        return repeated(rows, widthOf(result) / weight.getRows());
      });
    }
    const int64_t all = own.front().size();
    savedWeights += weight.getExperts() * weight.getRows() * weight.getColumns() / all *
                    (all - own.front().count());
    if (base || matmul.getPerHead())
      return;

    needWhole(matmul.getIds());
    const bool mayCut = isWhole(own) && (!matmul.getIds() || matmul.getSummed());
    if (const Division cut = mayCut ? bestCutOfInput(matmul) : Division(); !cut.empty())
      return need(matmul.getInput(), found.cutInputs[matmul] = cut);
    if (mayCut && weight.getRows() % ranks == 0 && leadsToSampler(result))
      found.cutResults[matmul] = evenRuns(weight.getRows(), 1);
    needWhole(matmul.getInput());
  }

  void visitOwn(AttentionOp attention) {
    const CacheType cache = attention.getCache().getType();
    Division heads, keyHeads(ranks, Held(cache.getHeads()));
    if (attention.getQuery()) {
      if (needsAllHeads(attention))
        needWhole(attention.getResult());
      heads = neededHeads(attention.getResult(), cache.getHeadSize());
      keyHeads = each(heads, [&](const Held &held) {
        return keyHeadsOf(held, cache.getHeads(), /*tiled=*/false);
      });
    }
    keyHeads = keep(attention.getCache(), keyHeads);
    needHeads(attention.getKey(), keyHeads);
    needHeads(attention.getValue(), keyHeads);
    if (!attention.getQuery())
      return;
    heads = pairedWith(heads, keyHeads, /*tiled=*/false);
    needHeads(attention.getResult(), heads);
    needHeads(attention.getQuery(), heads);
    needHeads(attention.getSinks(), heads);
    needWhole(attention.getRuns());
  }

  void visitOwn(RecurrenceOp recurrence) {
    const RecurrentType state = recurrence.getState().getType();
    const bool tiled = recurrence.getTiled();
    Division heads =
        keep(recurrence.getState(), neededHeads(recurrence.getResult(), state.getValueSize()));
    const Division keyHeads = balanced(each(heads, [&](const Held &held) {
      return keyHeadsOf(held, widthOf(recurrence.getKey()) / state.getKeySize(), tiled);
    }));
    heads = keep(recurrence.getState(), pairedWith(heads, keyHeads, tiled));
    needHeads(recurrence.getQuery(), keyHeads);
    needHeads(recurrence.getKey(), keyHeads);
    for (const Value value :
         std::initializer_list<Value>{recurrence.getResult(), recurrence.getValue(),
                                      recurrence.getDecay(), recurrence.getRate()})
      needHeads(value, heads);
  }

  /// Each rank gets its part of each of `runs` equal runs.
  Division evenRuns(int64_t width, int64_t runs) const {
    const int64_t part = width / runs / ranks;
    Division division(ranks, Held(width / runs));
    for (auto [rank, held] : llvm::enumerate(division))
      held = repeated(held.set(rank * part, (rank + 1) * part), runs);
    return division;
  }

  /// The cut that leaves a rank the fewest weights before this matmul. None if no cut saves any.
  Division bestCutOfInput(MatmulOp matmul) const {
    const WeightType weight = matmul.getWeight().getType();
    const int64_t unit = columnUnitOf(*Format::parse(weight.getFormat())) * ranks;
    const int64_t slices = widthOf(matmul.getInput()) / weight.getColumns();
    Division best;
    int64_t mostSaved = 0;
    for (int64_t runs = 1; runs <= MostRuns; ++runs) {
      if (weight.getColumns() % (runs * unit))
        continue;
      const Division cut = evenRuns(widthOf(matmul.getInput()), runs * slices);
      Walk trial(this);
      if (const int64_t saved = trial.weightsSavedBy(matmul.getInput(), cut); saved > mostSaved) {
        best = cut;
        mostSaved = saved;
      }
      if (!trial.takesTurns)
        break;
    }
    return best;
  }

  int64_t weightsSavedBy(Value input, const Division &cut) {
    need(input, cut);
    while (!pending.empty()) {
      Operation *op = *pending.begin();
      auto recurrence = dyn_cast<RecurrenceOp>(op);
      takesTurns |= recurrence && recurrence.getTiled();
      visit(op);
      pending.erase(op);
    }
    return savedWeights;
  }

  struct LaterFirst {
    bool operator()(Operation *a, Operation *b) const { return a != b && b->isBeforeInBlock(a); }
  };

  const int ranks;
  // These are a trial's.
  const Walk *const base = nullptr;
  std::set<Operation *, LaterFirst> pending;
  int64_t savedWeights = 0;
  bool takesTurns = false;
};

} // namespace

Held headsOf(const Held &columns, int64_t size) {
  return mapped(columns, columns.size() / size, [&](int64_t column) { return column / size; });
}

Held columnsOf(const Held &heads, int64_t size) {
  Held columns(heads.size() * size);
  for (const unsigned head : heads.set_bits())
    columns.set(head * size, (head + 1) * size);
  return columns;
}

Held inAnySlice(const Held &columns, int64_t width) {
  return mapped(columns, width, [&](int64_t column) { return column % width; });
}

Held keyHeadsOf(const Held &heads, int64_t keyHeads, bool tiled) {
  return tiled ? inAnySlice(heads, keyHeads) : headsOf(heads, heads.size() / keyHeads);
}

StringRef stateNameOf(Value state) {
  if (auto source = state.getDefiningOp<StateOp>())
    return source.getName();
  return stateNameOf(state.getDefiningOp()->getOperand(0));
}

/// One entry may fill a cache that another reads, so the walk repeats until the states' heads stay.
Demands findDemands(ModuleOp module, int ranks) {
  llvm::StringMap<Division> heads;
  while (true) {
    Walk walk(ranks, heads);
    for (EntryOp entry : module.getOps<EntryOp>())
      walk.over(entry);
    for (auto &state : walk.found.heads)
      state.second = balanced(state.second);
    if (walk.found.heads == heads)
      return std::move(walk.found);
    heads = walk.found.heads;
  }
}

} // namespace mlxcel::dec
