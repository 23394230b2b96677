// XGrammar logs through functions that we define. Its fatal messages become `Error`s.
#pragma once

#include <string>
#include <vector>

namespace mlxcel::constraint {

/// Collects XGrammar's warnings on this thread while it lives. A warning means that it left out
/// part of a constraint.
class Warnings {
public:
  Warnings();
  ~Warnings();
  Warnings(const Warnings &) = delete;
  Warnings &operator=(const Warnings &) = delete;

  /// Throws the first as an `Error`.
  void failIfAny() const;

private:
  std::vector<std::string> messages;
  std::vector<std::string> *outer;
};

} // namespace mlxcel::constraint
