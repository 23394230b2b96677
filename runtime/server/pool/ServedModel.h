#pragma once

#include "runtime/engine/Model.h"

#include <functional>

namespace mlxcel::server {

/// A model that the server offers, whether it is in memory or not.
struct ServedModel {
  LocatedModel located; // Requests ask for it by this one's name,
  std::string givenAs;  // or by what the user called it.
  engine::LoadOptions load;
  bool readsImages = false;
  /// What a request gets for each field that it leaves out.
  engine::Request defaults;
  /// Edits each chat request before it is rendered.
  std::function<void(Json &)> addChatDefaults;

  const std::string &name() const { return located.name; }
};

} // namespace mlxcel::server
