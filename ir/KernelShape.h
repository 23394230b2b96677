// A `dec.kernel` as plain data, for choosing tiles and scheduling. It mirrors
// kernels/common/Shapes.h, which says what each field means.
#pragma once

#include "runtime/checkpoint/Format.h"

#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace mlxcel {

struct HookShape {
  std::string name; // Of its struct in generated source.
  int width = 0;
  int reductions = 0;
  int span = 1;
  int reads = 0; // Loads for one column: about the registers that it needs.
  bool stores = false;
  int copiesTo = -1;   // The operand, if all that an epilogue does is to store one result there.
  int addend = -1;     // An operand whose rows it adds to that result first.
  int copiesFrom = -1; // The operand, if all that an input hook does is to give that one's rows.
};

struct MapShape {
  HookShape body;
  int firstRows = 0; // Unless 0, the body does nothing for later rows.
};

struct GatherShape {
  Format format;
  int tableOperand = 0;
  int rows = 0;
  HookShape epilogue;
  int idsOperand = -1, count = 1; // Without ids, the row's token is the one id.
};

struct HashGatherShape {
  HookShape input, epilogue;
  int tableOperand = 0, rows = 0, heads = 0;
  int multipliersOperand = 0, sizesOperand = 0, offsetsOperand = 0;
};

/// One warp can hold a row of up to so many columns. A wider one is shared among blocks, so it can
/// neither reduce in its hook nor join another kernel.
constexpr int WidestNarrowTopK = 1024;

struct TopKShape {
  HookShape input;
  int count = 0;
  bool softmax = false;
  int idsOperand = 0, valuesOperand = 0;
};

struct FindCachedShape {
  int count = 0;
  int idsOperand = 0, tableOperand = 0, placesOperand = 0, missedOperand = 0;
};

struct CollectShape {
  HookShape epilogue;
  int inputOperand = 0, width = 0, ranks = 0; // The width of one rank's input.
  bool summed = false;
};

enum class Routed { No, Each, Summed };

struct MatmulTerm {
  Format format;
  int weightOperand = 0;
  int experts = 1, rows = 0, columns = 0;
  int input = 0; // In `MatmulShape::inputs`.
  Routed routing = Routed::No;
  int heads = 1;
};

struct MatmulPart {
  HookShape epilogue;
  std::vector<MatmulTerm> terms;
};

struct MatmulShape {
  std::vector<HookShape> inputs;
  std::vector<MatmulPart> parts;
  int chosen = 0; // Experts a row, or 0 with no routed term.
  int idsOperand = -1;
  bool isPartial = false;        // Whether an id may be negative.
  std::optional<TopKShape> topK; // When this kernel picks the experts.
};

struct TopRunsShape {
  HookShape query, key;
  int keysOperand = 0, idsOperand = 0;
  int count = 0, span = 1;
};

struct AttentionShape {
  std::optional<HookShape> query, key, value, epilogue;
  int cacheOperand = 0, cacheBits = 16, sides = 2;
  int heads = 0, kvHeads = 0, headSize = 0;
  int window = 0;
  bool hasScore = false, hasMask = false; // `ScoreHook` and `MaskHook` in generated source.
  int sinksOperand = -1;
  int runsOperand = -1, runs = 0, span = 1;

  /// The most positions that a row sees, or 0 if there is no limit.
  int mostSeen() const { return runs ? (runs + 1) * span - 1 : window; }
};

struct RecurrenceShape {
  HookShape query, key, value, decay, epilogue;
  std::optional<HookShape> rate;
  int stateOperand = 0;
  int keyHeads = 0, heads = 0, keySize = 0, valueSize = 0;
  bool tiledHeads = false;
};

struct ExtendHeadShape {
  Format format;
  int tableOperand = 0, rows = 0, columns = 0, cut = 0;
  int inputOperand = 0, logitsOperand = 0, tokensOperand = 0, resultOperand = 0;
};

struct SampleShape {
  int logitsOperand = 0;
  int vocabulary = 0;
  int settingsOperand = -1, tokensOperand = -1;
  int proposalsOperand = -1;
  int candidatesOperand = -1; // The token of each column, unless that is its index.
};

using KernelShape = std::variant<MapShape, GatherShape, HashGatherShape, TopKShape, MatmulShape,
                                 TopRunsShape, AttentionShape, RecurrenceShape, ExtendHeadShape,
                                 SampleShape, FindCachedShape, CollectShape>;

} // namespace mlxcel
