#include "runtime/text/jinja/Limits.h"

#include "runtime/support/Error.h"

namespace mlxcel::text::jinja {
namespace {

thread_local Budget *current = nullptr;

} // namespace

Budget::Budget() { current = this; }
Budget::~Budget() { current = nullptr; }

void Budget::spend(size_t steps) {
  if (!current)
    return;
  if (steps > current->left)
    fail("it takes more than {} steps", MaxSteps);
  current->left -= steps;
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
