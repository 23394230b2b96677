#include "passes/tiles/Tiles.h"

namespace mlxcel {

std::vector<Tiles> candidateTiles(const KernelShape &shape, const Target &target) {
  if (!target.isCuda())
    return cpuTiles(shape, target);
  return std::visit(
      [&](const auto &anchor) -> std::vector<Tiles> {
        if constexpr (requires { cudaTiles(anchor, target); })
          return cudaTiles(anchor, target);
        else
          return {Tiles()};
      },
      shape);
}

} // namespace mlxcel
