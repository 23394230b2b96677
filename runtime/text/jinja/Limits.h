// A template comes with a checkpoint and is not trusted, so its work is bounded.
#pragma once

#include <cstddef>

namespace mlxcel::text::jinja {

constexpr size_t MaxSourceBytes = 1 << 20;
constexpr size_t MaxTextBytes = 64 << 20;  // Of the output, and of any string.
constexpr size_t BaseSteps = 64'000'000;   // For any request.
constexpr size_t MaxSteps = 4'000'000'000; // For the largest.
constexpr size_t BytesPerStep = 16;
constexpr int MaxDepth = 400; // Of syntax, of values, and of evaluation through macros.

/// The steps of one rendering. Values charge the budget of their thread as they are made, compared
/// and searched, so it bounds memory as well as time.
class Budget {
public:
  explicit Budget(size_t steps);
  ~Budget();
  Budget(const Budget &) = delete;
  Budget &operator=(const Budget &) = delete;

  static void spend(size_t count);
  static void spendBytes(size_t bytes) { spend(1 + bytes / BytesPerStep); }

private:
  size_t steps, left;
};

void checkTextSize(size_t bytes);
void checkDepth(int depth);

/// Counts one level of recursion while it lives.
class Nesting {
public:
  explicit Nesting(int &depth) : depth(depth) { checkDepth(++depth); }
  ~Nesting() { --depth; }
  Nesting(const Nesting &) = delete;
  Nesting &operator=(const Nesting &) = delete;

private:
  int &depth;
};

} // namespace mlxcel::text::jinja
