#include "runtime/text/jinja/Limits.h"

#include "runtime/support/Error.h"

namespace mlxcel::text::jinja {
namespace {

thread_local Budget *current = nullptr;

} // namespace

Budget::Budget(size_t steps) : steps(steps), left(steps) { current = this; }
Budget::~Budget() { current = nullptr; }

void Budget::spend(size_t count) {
  if (!current)
    return;
  if (count > current->left)
    fail("it takes more than {} steps", current->steps);
  current->left -= count;
}

void checkTextSize(size_t bytes) {
  if (bytes > MaxTextBytes)
    fail("it makes a text of more than {} bytes", MaxTextBytes);
}

void checkDepth(int depth) {
  if (depth > MaxDepth)
    fail("it nests deeper than {} levels", MaxDepth);
}

} // namespace mlxcel::text::jinja
