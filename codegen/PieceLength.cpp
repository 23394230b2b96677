#include "codegen/PieceLength.h"

#include <algorithm>

namespace mlxcel {
namespace {

/// Every model may have pieces this long, if its target has.
constexpr int UsualRows = 1024;
/// So a piece's activations, of 32 bits, take at most a sixteenth of weights of 4.5 bits.
constexpr double WeightsPerActivation = 16 * 32 / 4.5;

} // namespace

/// Each piece expands the weights once, so longer ones are faster. They cost memory for their
/// activations, and in every slot for a window's ring, which holds the window and a piece.
PieceLengths pieceLengths(std::span<const KernelShape> trunk, const Target &target) {
  int64_t weights = 0, widestRow = 1;
  int most = target.prefillRows;
  bool hasRing = false;
  for (const KernelShape &shape : trunk) {
    if (const auto *attention = std::get_if<AttentionShape>(&shape);
        attention && attention->window) {
      most = std::min(most, attention->window);
      hasRing = true;
    }
    if (const auto *matmul = std::get_if<MatmulShape>(&shape)) {
      int64_t row = 0;
      for (const MatmulPart &part : matmul->parts) {
        row += part.epilogue.width;
        for (const MatmulTerm &term : part.terms) {
          row += int64_t(term.rows) * (term.routing == Routed::No ? 1 : matmul->chosen);
          weights += int64_t(term.experts) * term.rows * term.columns;
        }
      }
      widestRow = std::max(widestRow, row);
    }
  }
  int rows = std::min(UsualRows, target.prefillRows);
  while (2 * rows <= most && 2 * rows * WeightsPerActivation * double(widestRow) <= double(weights))
    rows *= 2;
  // A data-centre GPU has memory to spare. But a ring cannot grow on demand.
  return {rows, target.hasFastMemory() && !hasRing ? target.prefillRows : rows};
}

} // namespace mlxcel
