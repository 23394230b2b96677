#pragma once

#include "runtime/support/FieldError.h"
#include "runtime/support/Json.h"

#include <nlohmann/json.hpp>

#include <optional>

namespace mlxcel::constraint {

/// What a request demands of its reply's text.
struct Constraint {
  /// From a body of /v1/chat/completions or /v1/completions.
  explicit Constraint(const Json &body);

  /// The fields that it reads.
  static std::vector<std::string> fields();

  struct Answer {
    enum Kind : uint8_t { Schema, Regex, Grammar, Choice } kind;
    Json source;
    std::string field;
  };
  std::optional<Answer> answer;

  Json functions = Json::array(); // Those that may be called.
  bool isNarrowed = false;        // The model is shown others too.
  bool requiresCall = false;
  bool allowsManyCalls = true;
  /// The most tokens of a thought.
  std::optional<int> reasoningBudget;
};

} // namespace mlxcel::constraint
