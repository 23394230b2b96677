#include "passes/tiles/Tiles.h"

#include <algorithm>

namespace mlxcel {
namespace {

/// `batch` rows meet a weight in one pass, and `prefetch` is in bytes. Neither changes a decoded
/// row.
std::vector<Tiles> tilesFor(const MatmulShape &shape) {
  // A batch's int8 inputs should stay in a second-level cache of 512 KB. A float input's value
  // feeds a whole vector of multiply-adds, so it may come from further away.
  int64_t rowBytes = 1;
  for (const MatmulPart &part : shape.parts)
    for (const MatmulTerm &term : part.terms)
      if (!term.format.isFloat())
        rowBytes = std::max<int64_t>(
            rowBytes, term.format.multipliesFloats() ? term.columns * 4 : term.columns * 3 / 2);
  const int64_t batch = std::clamp<int64_t>((384 << 10) / rowBytes / 16 * 16, 16, 64);
  std::vector<Tiles> tiles;
  for (const int prefetch : {8192, 4096, 16384})
    tiles.push_back({{"batch", batch}, {"prefetch", prefetch}});
  return tiles;
}

/// Splits give many cores work when there are few KV heads.
std::vector<Tiles> tilesFor(const AttentionShape &shape) {
  return {{{"splits", std::clamp(32 / shape.kvHeads, 1, 16)}}};
}

std::vector<Tiles> tilesFor(const auto &) { return {Tiles()}; }

} // namespace

std::vector<Tiles> cpuTiles(const KernelShape &shape, const Target &) {
  return std::visit([](const auto &anchor) { return tilesFor(anchor); }, shape);
}

} // namespace mlxcel
