#include "runtime/support/Json.h"

#include "runtime/support/JsonBuilder.h"

#include <cmath>

namespace mlxcel {
namespace {

constexpr std::string_view NonFinite[] = {"Infinity", "-Infinity", "NaN"};

/// Rewrites Python's bare `Infinity` and `NaN` as tagged objects, which are valid JSON.
std::string tagBareFloats(std::string_view text) {
  std::string tagged;
  size_t copied = 0;
  bool inString = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"')
      inString = !inString;
    else if (inString)
      at += letter == '\\';
    else if (letter == 'I' || letter == '-' || letter == 'N')
      for (const std::string_view word : NonFinite)
        if (at >= copied && text.substr(at).starts_with(word)) {
          tagged += text.substr(copied, at - copied);
          tagged += fmt::format(R"({{"{}":"{}"}})", JsonBuilder::FloatTag, word);
          copied = at + word.size();
        }
  }
  return tagged += text.substr(copied);
}

void tagNonFinite(Json &value) {
  if (value.is_structured())
    for (Json &element : value)
      tagNonFinite(element);
  else if (value.is_number_float() && !std::isfinite(value.get<double>()))
    value = {{JsonBuilder::FloatTag, NonFinite[std::isnan(value.get<double>()) ? 2 : value < 0]}};
}

} // namespace

Json parseJson(std::string_view text, std::string_view name) {
  return JsonBuilder::parse(text, JsonBuilder(name, false));
}

Json parseCbor(std::string_view bytes, std::string_view name) {
  return JsonBuilder::parse(bytes, JsonBuilder(name, false), Json::input_format_t::cbor);
}

Json readJsonFile(const Path &path) {
  const std::string text = tagBareFloats(readTextFile(path));
  return JsonBuilder::parse(text, JsonBuilder(path.native(), true));
}

Json readOptionalJson(const Path &path) { return exists(path) ? readJsonFile(path) : Json(); }

std::string dumpJsonFile(Json value) {
  tagNonFinite(value);
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string compactJson(const Json &value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

const Json &jsonMember(const Json &object, std::string_view key) {
  static const Json Null;
  const auto found = object.find(std::string(key));
  return found == object.end() ? Null : *found;
}

} // namespace mlxcel
