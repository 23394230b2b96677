// Times each kernel's candidate tiles inside the real decode step, where its neighbours count.
#pragma once

#include "driver/Compilation.h"
#include "runtime/plan/Executor.h"

namespace mlxcel {

struct TunedKernel {
  std::string name, key;
  int count = 0;
  uint64_t bytes = 0;
  std::vector<Tiles> candidates; // The default first.
  /// By candidate, the microseconds that it alone adds to a token. Some may not have been timed.
  std::map<size_t, double> change = {{0, 0}};
  size_t winner = 0;
};

struct Tuning {
  std::vector<TunedKernel> kernels;
  /// A token with the default tiles, and with all the winners.
  double defaultMicroseconds = 0, tunedMicroseconds = 0;

  bool winnersAreFaster() const { return tunedMicroseconds < defaultMicroseconds; }
  /// The winners, unless together they lost to the defaults.
  TunedTiles tiles() const;
};

/// Starts nothing new after `seconds`, but tries one candidate a kernel at least.
Tuning tune(const CompilerInput &input, const CompileOptions &options, Device &device,
            double seconds);

} // namespace mlxcel
