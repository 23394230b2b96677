#pragma once

#include "runtime/plan/Step.h"

namespace mlxcel::engine {

/// Says which tokens a sequence may draw.
class TokenFilter {
public:
  /// The mask of the row that reads `token` at `position`. That replaces whatever was read from
  /// there on, as after a draft that was turned down. A device may be waiting for the answer.
  virtual TokenMask maskAfter(int position, int32_t token) noexcept = 0;

protected:
  ~TokenFilter() = default;
};

} // namespace mlxcel::engine
