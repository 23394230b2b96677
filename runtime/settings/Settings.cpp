#include "runtime/settings/Settings.h"

#include "runtime/support/Environment.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace mlxcel {

void Settings::addDefaults(const RunSettings &defaults, std::string_view origin) {
  for (const auto &[name, given] : defaults)
    for (const Option &flag : flags) {
      if (name != flag.key() || has(flag.key()))
        continue;
      for (const std::string &value : given)
        if (const auto expected = flag.refuse(value))
          fail("{}: {}: expected {}, found '{}'", origin, name, *expected, printable(value));
      values[flag.key()] = given;
    }
}

std::vector<std::string> Settings::texts(const std::string &key) const {
  return has(key) ? values.at(key) : std::vector<std::string>();
}

std::string Settings::text(const std::string &key, const std::string &otherwise) const {
  return has(key) && !values.at(key).empty() ? values.at(key).back() : otherwise;
}

std::optional<int64_t> Settings::integer(const std::string &key) const {
  return parseInteger(text(key));
}

std::optional<double> Settings::number(const std::string &key) const {
  return parseNumber(text(key));
}

std::optional<uint64_t> Settings::size(const std::string &key) const {
  return parseSize(text(key));
}

Path Settings::path(const std::string &key) const { return expandHome(text(key)); }

void Settings::allowOneOf(std::initializer_list<std::string> keys) const {
  std::vector<std::string> given;
  for (const Option &flag : flags)
    if (has(flag.key()) && std::ranges::count(keys, flag.key()))
      given.push_back(flag.label());
  if (given.size() > 1)
    throw UsageError(fmt::format("{} cannot be used together", join(given, " and ")));
}

} // namespace mlxcel
