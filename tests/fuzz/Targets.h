// The parsers of untrusted input, each behind one function of bytes.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace mlxcel {

struct FuzzTarget {
  std::string_view name;
  /// Returns or throws `Error`. Anything else is a bug.
  void (*run)(std::string_view input);
  /// Inputs that `run` accepts.
  std::vector<std::string> (*seeds)();
};

std::span<const FuzzTarget> fuzzTargets();

} // namespace mlxcel
