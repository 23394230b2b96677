// Outside the passes, every failure is an `Error` whose text names the cause for the user.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace mlxcel {

class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args &&...args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

} // namespace mlxcel
