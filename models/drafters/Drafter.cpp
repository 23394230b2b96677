#include "models/drafters/Drafter.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/support/Error.h"

namespace mlxcel::models {

void Drafter::misfit(std::string_view reason) const {
  fail("the drafter {} does not fit {}: {}", own.checkpoint.path().string(),
       target.checkpoint.path().string(), reason);
}

void Drafter::expectEqual(std::string_view what, int64_t ofDrafter, int64_t ofTarget) const {
  if (ofDrafter != ofTarget)
    misfit(fmt::format("its {} is {}, and the model's is {}", what, ofDrafter, ofTarget));
}

} // namespace mlxcel::models
