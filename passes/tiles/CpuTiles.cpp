#include "passes/tiles/Tiles.h"

#include "kernels/common/CpuLayouts.h"

#include <algorithm>

namespace mlxcel {
namespace {

using kernels::cpu::FarPrefetch, kernels::cpu::UsualPrefetch;

/// Only in a large matrix does each thread read on for many windows.
bool hasLongStreams(const MatmulShape &shape) {
  constexpr uint64_t LargeBytes = 16 << 20;
  return std::ranges::all_of(shape.parts, [](const MatmulPart &part) {
    return std::ranges::all_of(part.terms, [](const MatmulTerm &term) {
      return term.routing == Routed::No && !term.format.isFloat() &&
             term.rows * term.format.rowBytes(term.columns) >= LargeBytes;
    });
  });
}

/// `batch` rows meet a weight in one pass, and `prefetch` is in bytes. Neither changes a decoded
/// row.
std::vector<Tiles> tilesFor(const MatmulShape &shape, const Target &target) {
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
  std::vector prefetches{UsualPrefetch, UsualPrefetch / 2, 2 * UsualPrefetch};
  // AMD's cores with AVX-512 have an instruction set of their own here, so this one is Intel's.
  if (hasLongStreams(shape))
    prefetches.insert(target.isa == "avx512" ? prefetches.begin() : prefetches.end(), FarPrefetch);
  tiles.reserve(prefetches.size());
  for (const int prefetch : prefetches)
    tiles.push_back({{"batch", batch}, {"prefetch", prefetch}});
  return tiles;
}

/// Splits give many cores work when there are few KV heads.
std::vector<Tiles> tilesFor(const AttentionShape &shape, const Target &) {
  return {{{"splits", std::clamp(32 / shape.kvHeads, 1, 16)}}};
}

std::vector<Tiles> tilesFor(const auto &, const Target &) { return {Tiles()}; }

} // namespace

std::vector<Tiles> cpuTiles(const KernelShape &shape, const Target &target) {
  return std::visit([&](const auto &anchor) { return tilesFor(anchor, target); }, shape);
}

} // namespace mlxcel
