#pragma once

#include <cstdlib>
#include <map>
#include <optional>
#include <string>

namespace mlxcel {

/// Changes environment variables, and puts them back at the end of a test.
class ScopedEnvironment {
public:
  ScopedEnvironment() = default;
  ScopedEnvironment(const ScopedEnvironment &) = delete;
  ScopedEnvironment &operator=(const ScopedEnvironment &) = delete;

  ~ScopedEnvironment() {
    for (const auto &[name, value] : original)
      apply(name, value);
  }

  /// `std::nullopt` unsets it.
  void set(const std::string &name, const std::optional<std::string> &value) {
    const char *before = std::getenv(name.c_str());
    original.try_emplace(name, before ? std::optional<std::string>(before) : std::nullopt);
    apply(name, value);
  }

private:
  static void apply(const std::string &name, const std::optional<std::string> &value) {
    value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  std::map<std::string, std::optional<std::string>> original;
};

} // namespace mlxcel
