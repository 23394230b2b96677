// The settings that a user gave, as flags or otherwise.
#pragma once

#include "runtime/settings/ModelFile.h"
#include "runtime/settings/OptionTable.h"
#include "runtime/support/Error.h"

#include <initializer_list>

namespace mlxcel {

/// Exit status 2.
class UsageError : public Error {
public:
  using Error::Error;
};

using Flags = std::vector<Option>;

/// The values of a command's flags, by key. All have been checked against their flag.
class Settings {
public:
  Settings(Flags flags, RunSettings values) : flags(std::move(flags)), values(std::move(values)) {}

  /// Sets those of this command's flags that are not set yet. `origin` is for errors.
  void addDefaults(const RunSettings &defaults, std::string_view origin);
  void set(const std::string &key, const std::string &value) { values[key] = {value}; }

  const RunSettings &all() const { return values; }
  bool has(const std::string &key) const { return values.contains(key); }
  bool isOn(const std::string &key) const { return text(key) == "true"; }
  std::string text(const std::string &key, const std::string &otherwise = {}) const;
  std::vector<std::string> texts(const std::string &key) const;
  std::optional<int64_t> integer(const std::string &key) const;
  std::optional<double> number(const std::string &key) const;
  std::optional<uint64_t> size(const std::string &key) const;
  /// With a leading `~` expanded. Empty when not set.
  Path path(const std::string &key) const;

  /// A usage error if more than one of these is set.
  void allowOneOf(std::initializer_list<std::string> keys) const;

private:
  Flags flags;
  RunSettings values;
};

} // namespace mlxcel
