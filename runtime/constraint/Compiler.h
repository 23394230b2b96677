#pragma once

#include "runtime/constraint/Grammar.h"

#include <memory>
#include <string>
#include <vector>

namespace mlxcel::text {
class Tokenizer;
struct ChatPrompt;
} // namespace mlxcel::text

namespace mlxcel::constraint {

struct Constraint;

struct Compiled {
  std::shared_ptr<const Grammar> grammar; // Null if any reply will do.
  std::vector<std::string> omissions;     // What it does not enforce, for the log.
};

/// Compiles constraints for one model, on the caller's thread, and keeps the results. Any number of
/// threads may share one.
class Compiler {
public:
  /// `vocabulary` counts the model's logits. Nothing is read until the first grammar.
  Compiler(const text::Tokenizer &tokenizer, int vocabulary);
  ~Compiler();

  /// `chat` is null for a plain completion. Its reply's format learns what follows the grammar.
  Compiled compile(const Constraint &constraint, text::ChatPrompt *chat) const;

private:
  struct Parts;
  std::unique_ptr<Parts> parts;
};

} // namespace mlxcel::constraint
