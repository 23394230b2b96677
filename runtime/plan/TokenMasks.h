// The host's side of `kernels::MaskBoard`.
#pragma once

#include "runtime/plan/Plan.h"
#include "runtime/plan/Step.h"

namespace mlxcel {

class TokenMasks {
public:
  explicit TokenMasks(const Plan &plan);

  /// False for a plan of 0.1.0.
  bool areTaken() const { return words != 0; }
  uint64_t boardBytes() const;

  /// Puts up the masks of the step with this ticket. False if its sampler had given up waiting.
  bool post(std::byte *board, std::span<const TokenMask> masks, int ticket) const;

private:
  size_t words = 0, rows = 0;
};

} // namespace mlxcel
