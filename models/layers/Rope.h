// Rotary position embedding, with every spelling of its settings and each scaling scheme.
#pragma once

#include "models/Scope.h"

namespace mlxcel::models {

struct Rope {
  /// What a config that says nothing means.
  struct Defaults {
    double base = 10000;
    double share = 1; // Of a head's columns that turn.
    const char *scheme = "default";
    bool truncates = true; // Whether YaRN's ramp starts and ends at whole pairs.
  };

  /// Reads the settings of layers that attend to everything, or of a model with one kind of layer.
  static Rope read(const Scope &model, int64_t headSize, const Defaults &defaults);
  /// Those of windowed layers that have settings of their own. No scaling reaches them.
  static Rope readLocal(const Scope &model, int64_t headSize, const Defaults &defaults);

  /// As if each row stood `lag` positions earlier.
  Tensor apply(Tensor x, int64_t lag = 0) const;

  int64_t headSize = 0;
  std::vector<double> frequencies; // One for each pair.
  double magnitude = 1;            // YaRN and LongRoPE lengthen the turned columns.
  Tensor divisors;                 // Of the frequencies, where compiling cannot know them.
  std::vector<int> axes;      // For each pair, that of a position which it turns with. Or none.
  bool adjacentPairs = false; // Else a pair's columns are `frequencies.size()` apart.
};

} // namespace mlxcel::models
