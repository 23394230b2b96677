#pragma once

#include "tests/emulator/twins/Thread.h"

#include <span>
#include <string>
#include <vector>

namespace mlxcel::emulator {

struct GridLaunch {
  void (*kernel)(const void *argument);
  std::vector<std::byte> argument;
  Index3 gridSize, blockSize;
  unsigned dynamicSharedBytes;
  std::span<std::byte> staticShared;
  bool dependent;
};

/// Runs every block, one at a time in a shuffled order. Gives the reason if the kernel faulted.
std::string runGrid(const GridLaunch &launch);

} // namespace mlxcel::emulator
