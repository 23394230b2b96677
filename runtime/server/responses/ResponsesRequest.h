#pragma once

#include "runtime/support/Json.h"

#include <nlohmann/json.hpp>

#include <map>

namespace mlxcel::server {

class Body;

/// What a response needs to know of its request.
struct ResponsesContext {
  /// A tool as its client knows it. The model sees only functions, each with one plain name.
  struct Tool {
    std::string name, space;
    bool takesText = false; // A `custom` one, whose function has the one argument `input`.
  };

  std::map<std::string, Tool> tools;
  Json echoed; // The fields that a response repeats.
  bool wantsSealedThought = false;
};

/// Starts an `encrypted_content` of ours. The thought follows in the clear: the field is only a way
/// to get it back from clients that drop `content`.
constexpr std::string_view SealedThought = "mlxcel:";

/// Turns a body of /v1/responses into one of /v1/chat/completions. Fields that mean the same in
/// both stay, as do our own.
ResponsesContext translateResponsesRequest(Body &body);

} // namespace mlxcel::server
