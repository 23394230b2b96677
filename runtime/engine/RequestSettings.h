#pragma once

#include "runtime/engine/Request.h"
#include "runtime/settings/ModelFile.h"
#include "runtime/support/Json.h"

#include <charconv>

namespace mlxcel::constraint {
class Compiler;
} // namespace mlxcel::constraint

namespace mlxcel::text {
struct ChatPrompt;
} // namespace mlxcel::text

namespace mlxcel::engine {

/// A request with no prompt. Without a `seed` each call draws a new one.
Request requestFrom(const RunSettings &settings);
/// Overwrites what `settings` has of `OptionGroup::Sampler`.
void applySettings(Request &request, const RunSettings &settings);
/// Gives the request the grammar that an OpenAI body and its reasoning budget call for, if any.
/// `chat` is null for plain text. Returns what the grammar does not enforce, for the log.
std::vector<std::string> constrain(Request &request, const constraint::Compiler &compiler,
                                   const Json &body, text::ChatPrompt *chat);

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
