#pragma once

#include <memory>
#include <string>

namespace xgrammar {
class CompiledGrammar;
} // namespace xgrammar

namespace mlxcel::constraint {

/// The replies that a request allows, compiled for one vocabulary. Any number of threads may share
/// one.
class Grammar {
public:
  /// `written` is the part of the reply that the prompt already holds.
  Grammar(const xgrammar::CompiledGrammar &compiled, std::string written);
  ~Grammar();

private:
  friend class Matcher;
  std::unique_ptr<const xgrammar::CompiledGrammar> compiled;
  std::string written;
};

} // namespace mlxcel::constraint
