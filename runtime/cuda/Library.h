// NVIDIA's libraries are loaded at run time. Each is one list of symbols, typed by its own header.
#pragma once

#include "runtime/support/File.h"

#include <atomic>
#include <cstdint>
#include <vector>

namespace mlxcel::cuda {

struct WantedLibrary {
  std::vector<std::string> files; // Any will do, and an earlier one is better.
  std::string advice;             // Ends the `Error` when there is none.
};

/// Stays loaded until the process ends.
class Library {
public:
  /// Takes `MLXCEL_CUDA_LIBRARY` if it is set, else a file from NVIDIA's wheels, the loader's path
  /// or a toolkit.
  explicit Library(const WantedLibrary &wanted);
  /// The same `Error` for a missing one. Loading is slow, so a file in a known folder is trusted.
  static void require(const WantedLibrary &wanted);

  void *find(const char *symbol) const;
  const Path &path() const { return location; }
  bool isSubstitute() const { return substitute; }

private:
  void *handle = nullptr;
  Path location;
  bool substitute = false;
};

/// Each library says what its statuses mean.
template <typename Status>
[[noreturn]] void failCall(const char *function, Status status);

template <typename Signature>
class Symbol;

template <typename Status, typename... Args>
class Symbol<Status(Args...)> {
public:
  Symbol(const Library &library, const char *name)
      : name(name), function(reinterpret_cast<Status (*)(Args...)>(library.find(name))) {}

  /// Any status but success is an `Error`.
  void operator()(Args... args) const {
    if (const Status status = unchecked(args...); status != Status{})
      failCall(name, status);
  }

  Status unchecked(Args... args) const {
    count.fetch_add(1, std::memory_order_relaxed);
    return function(args...);
  }

  uint64_t calls() const { return count; }

private:
  const char *name;
  Status (*function)(Args...);
  mutable std::atomic<uint64_t> count = 0;
};

// A member of a struct that has a `library`. The name is expanded before it is quoted, so that a
// header's `#define cuMemAlloc cuMemAlloc_v2` picks the symbol that goes with the type.
#define MLXCEL_QUOTE(name) #name
// NOLINTBEGIN(bugprone-macro-parentheses): it declares a member
#define MLXCEL_SYMBOL(name)                                                                        \
  Symbol<decltype(::name)> name { library, MLXCEL_QUOTE(name) }
// NOLINTEND(bugprone-macro-parentheses)

/// "13.0 (/usr/lib/libcuda.so.1)". Each loads its library.
std::string describeDriver();
std::string describeNvrtc();
std::string describeCublas();
std::string describeCupti();

} // namespace mlxcel::cuda
