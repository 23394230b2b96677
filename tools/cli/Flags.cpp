#include "tools/cli/Flags.h"

#include "runtime/support/Environment.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace mlxcel {
namespace {

template <typename T>
std::optional<T> parse(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(double(value)))
    return {};
  return value;
}

std::optional<uint64_t> parseSize(std::string_view text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::optional<double> count = parse<double>(text.substr(0, digits));
  std::string unit = lowerCase(text.substr(digits));
  std::erase(unit, ' ');
  double scale = 1;
  if (const size_t power = unit.empty() ? unit.npos : std::string_view("kmgt").find(unit[0]);
      power != unit.npos) {
    const bool binary = unit.size() > 1 && unit[1] == 'i';
    scale = std::pow(binary ? 1024 : 1000, power + 1);
    unit.erase(0, binary ? 2 : 1);
  }
  if (!count || (!unit.empty() && unit != "b") || *count * scale > 1e18)
    return {};
  return uint64_t(*count * scale);
}

std::string describeRange(const Flag &flag, const char *what, const std::string &value) {
  if (flag.most >= std::numeric_limits<int>::max() && parse<double>(value) < flag.most)
    return fmt::format("{} from {} up", what, flag.least);
  return fmt::format("{} from {} to {}", what, flag.least, flag.most);
}

} // namespace

std::string Flag::key() const {
  std::string name = names.substr(names.rfind(',') + 1);
  name.erase(0, name.find_first_not_of('-'));
  std::ranges::replace(name, '-', '_');
  return name;
}

std::string Flag::label() const {
  return isPositional() ? valueName : names.substr(names.rfind(',') + 1);
}

std::optional<std::string> Flag::refuse(const std::string &value) const {
  const auto inRange = [&](auto number) {
    return number && double(*number) >= least && double(*number) <= most;
  };
  if (type == Switch && value != "true" && value != "false")
    return "no value";
  // As from an unset shell variable. A path would otherwise mean the current folder.
  if (value.empty() && (valueName == "DIR" || valueName.starts_with("FILE")))
    return "a path";
  if (type == Integer && !inRange(parse<int64_t>(value)))
    return describeRange(*this, "a whole number", value);
  if (type == Number && !inRange(parse<double>(value)))
    return describeRange(*this, "a number", value);
  if (type == Size && !parseSize(value))
    return "a size such as 512M, 1.5GB or 8GiB";
  if (type == Choice && (value.find('|') != value.npos ||
                         ('|' + valueName + '|').find('|' + value + '|') == value.npos))
    return "one of " + valueName;
  return {};
}

Flags join(std::initializer_list<Flags> groups) {
  Flags all;
  for (const Flags &group : groups)
    all.insert(all.end(), group.begin(), group.end());
  return all;
}

void Settings::addDefaults(const RunSettings &defaults, std::string_view origin) {
  for (const auto &[name, given] : defaults)
    for (const Flag &flag : flags) {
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
  return parse<int64_t>(text(key));
}

std::optional<double> Settings::number(const std::string &key) const {
  return parse<double>(text(key));
}

std::optional<uint64_t> Settings::size(const std::string &key) const {
  return parseSize(text(key));
}

Path Settings::path(const std::string &key) const { return expandHome(text(key)); }

void Settings::allowOneOf(std::initializer_list<std::string> keys) const {
  std::vector<std::string> given;
  for (const Flag &flag : flags)
    if (has(flag.key()) && std::ranges::count(keys, flag.key()))
      given.push_back(flag.label());
  if (given.size() > 1)
    throw UsageError(fmt::format("{} cannot be used together", join(given, " and ")));
}

} // namespace mlxcel
