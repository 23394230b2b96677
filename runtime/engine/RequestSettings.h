#pragma once

#include "runtime/engine/Request.h"
#include "runtime/settings/ModelFile.h"

#include <charconv>

namespace mlxcel::engine {

/// A request with no prompt. Without a `seed` each call draws a new one.
Request requestFrom(const RunSettings &settings);
/// Overwrites what `settings` has of `OptionGroup::Sampler`.
void applySettings(Request &request, const RunSettings &settings);

template <typename Number>
std::optional<Number> numberSetting(const RunSettings &settings, const char *key) {
  const auto found = settings.find(key);
  if (found == settings.end() || found->second.empty())
    return std::nullopt;
  const std::string &text = found->second.back();
  Number value{};
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc())
    fail("`{}` is out of range: {}", key, text);
  return value;
}

} // namespace mlxcel::engine
