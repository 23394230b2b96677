#include "runtime/settings/Option.h"

#include "runtime/support/Text.h"

#include <fmt/core.h>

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

std::optional<std::string> refuseNumber(const Option &option, const std::string &text) {
  constexpr double Largest = std::numeric_limits<int>::max();
  Bounds range = option.also.flagRange.value_or(option.range);
  if (range.most == Bounds::Open)
    range.most = Largest;
  const bool isWhole = option.type != Option::Number;
  const std::optional<double> number = parseNumber(text);
  if (number && range.holds(*number) && (!isWhole || parseInteger(text)))
    return {};
  const char *what = isWhole ? "a whole number" : "a number";
  if (range.most >= Largest && number < range.most)
    return fmt::format("{} from {} up", what, range.least);
  return fmt::format("{} from {} to {}", what, range.least, range.most);
}

} // namespace

bool Bounds::holds(double value) const {
  return std::isfinite(value) && (excludesLeast ? value > least : value >= least) && value <= most;
}

std::string Bounds::describe() const {
  if (most != Open)
    return fmt::format("{}{} to {}", excludesLeast ? "more than " : "", least, most);
  if (least == -Open)
    return "a finite number";
  return excludesLeast ? fmt::format("more than {}", least) : fmt::format("{} or more", least);
}

std::string Option::key() const {
  std::string name = names.substr(names.rfind(',') + 1);
  name.erase(0, name.find_first_not_of('-'));
  std::ranges::replace(name, '-', '_');
  return name;
}

std::string Option::label() const {
  return isPositional() ? valueName : names.substr(names.rfind(',') + 1);
}

std::optional<std::string> Option::refuse(const std::string &value) const {
  if (type == Switch && value != "true" && value != "false")
    return "no value";
  // As from an unset shell variable. A path would otherwise mean the current folder.
  if (type == FileName && value.empty())
    return "a path";
  if (type == Integer || type == Seed || type == Number)
    return refuseNumber(*this, value);
  if (type == Size && !parseSize(value))
    return "a size such as 512M, 1.5GB or 8GiB";
  if (type == Choice && (value.find('|') != value.npos ||
                         ('|' + valueName + '|').find('|' + value + '|') == value.npos))
    return "one of " + valueName;
  return {};
}

Option Option::withHelp(std::string text) const {
  Option copy = *this;
  copy.help = std::move(text);
  return copy;
}

Option Option::withRange(Bounds narrower) const {
  Option copy = *this;
  copy.also.flagRange = narrower;
  return copy;
}

std::optional<int64_t> parseInteger(std::string_view text) { return parse<int64_t>(text); }

std::optional<double> parseNumber(std::string_view text) { return parse<double>(text); }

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

} // namespace mlxcel
