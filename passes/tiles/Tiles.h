// Choosing tiles: a pure function of a kernel's shape and the target. One set serves every row
// count, so that a row's order of summation never depends on its neighbours.
#pragma once

#include "ir/KernelShape.h"
#include "runtime/plan/Plan.h"

namespace mlxcel {

/// The default tiles first, then the others that are worth timing. Never empty.
std::vector<Tiles> candidateTiles(const KernelShape &shape, const Target &target);

std::vector<Tiles> cpuTiles(const KernelShape &shape, const Target &target);
std::vector<Tiles> cudaTiles(const MatmulShape &shape, const Target &target);
std::vector<Tiles> cudaTiles(const AttentionShape &shape, const Target &target);
std::vector<Tiles> cudaTiles(const RecurrenceShape &shape, const Target &target);

} // namespace mlxcel
