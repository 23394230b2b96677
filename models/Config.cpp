#include "models/Config.h"

#include "catalog/Architectures.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace mlxcel::models {

/// Far above any model's sizes, and low enough that a product of two cannot overflow.
constexpr int64_t LargestInteger = 1 << 28;

static std::string configFile(const Checkpoint &checkpoint) {
  return (checkpoint.isGguf() ? checkpoint.path() : checkpoint.path() / "config.json").string();
}

static const Json *member(const Json &object, std::string_view key) {
  const auto found = object.find(std::string(key));
  return found == object.end() ? nullptr : &*found;
}

std::string modelType(const Checkpoint &checkpoint) {
  std::string type = architectureOf(checkpoint.config());
  if (type.empty())
    fail("{}: {} is missing, so the model's architecture is unknown", configFile(checkpoint),
         checkpoint.isGguf() ? "general.architecture" : "model_type");
  return type;
}

Config::Config(const Checkpoint &checkpoint, std::span<const Spelling> spellings)
    : file(configFile(checkpoint)), architecture(checkpoint.isGguf() ? modelType(checkpoint) : ""),
      spellings(spellings), objects{&checkpoint.config()} {
  *this = with("text_config");
}

Config Config::with(std::string_view key) const {
  Config inner = *this;
  if (const Json *object = find(key)) {
    if (!object->is_object())
      refuse(key, "an object");
    inner.objects.push_back(object);
  }
  return inner;
}

Config Config::only(std::string_view key) const {
  if (!has(key))
    refuse(key, "an object");
  Config inner = with(key);
  inner.objects = {inner.objects.back()};
  return inner;
}

Config Config::layer(int64_t index) const {
  Config inner = *this;
  inner.layerIndex = index;
  if (const Json *overrides = find("per_layer_config"); overrides && overrides->is_object())
    for (const auto &[key, values] : overrides->items())
      if (std::strtoll(key.c_str(), nullptr, 10) == index) // Keys may be padded with zeros.
        inner.objects.push_back(&values);
  return inner;
}

std::string Config::spelt(std::string_view key) const {
  const Spelling spelling = spellKey(key, spellings);
  return isGguf() ? fmt::format("{}.{}", architecture, spelling.gguf) : std::string(spelling.name);
}

const Json *Config::find(std::string_view key, bool nullCounts) const {
  const std::string name = spelt(key);
  const Spelling spelling = spellKey(key, spellings);
  const std::string alias =
      isGguf() ? fmt::format("{}.{}", architecture, spelling.ollama) : std::string(spelling.mlx);
  for (auto object = objects.rbegin(); object != objects.rend(); ++object) {
    for (const Json *value : {member(**object, name), member(**object, alias)}) {
      if (!value || (value->is_null() && !nullCounts))
        continue;
      if (!isGguf() || !value->is_array() || layerIndex < 0)
        return value;
      if (layerIndex >= std::ssize(*value))
        fail("{}: {} has no entry for layer {}", file, name, layerIndex);
      return &(*value)[layerIndex];
    }
  }
  return nullptr;
}

void Config::refuse(std::string_view key, std::string_view expected) const {
  const Json *value = find(key);
  fail("{}: {}: expected {}, found {}", file, spelt(key), expected,
       value ? printable(value->dump(-1, ' ', false, Json::error_handler_t::replace)) : "nothing");
}

bool Config::isNull(std::string_view key) const { return !has(key) && find(key, true); }
bool Config::isText(std::string_view key) const { return has(key) && find(key)->is_string(); }
bool Config::isFlag(std::string_view key) const { return has(key) && find(key)->is_boolean(); }

int64_t Config::integer(std::string_view key, std::optional<int64_t> fallback,
                        int64_t least) const {
  const Json *value = find(key);
  if (!value && fallback)
    return *fallback;
  const double number = value && value->is_number() ? value->get<double>() : -1;
  if (!(number >= least && number <= LargestInteger) || number != std::floor(number))
    refuse(key, fmt::format("a whole number from {} to {}", least, LargestInteger));
  return static_cast<int64_t>(number);
}

int64_t Config::size(std::string_view key, std::optional<int64_t> fallback) const {
  return integer(key, fallback, 1);
}

int64_t Config::count(std::string_view key, std::optional<int64_t> fallback) const {
  return integer(key, fallback, 0);
}

double Config::number(std::string_view key, std::optional<double> fallback) const {
  const Json *value = find(key);
  if (!value && fallback)
    return *fallback;
  const double number = value && value->is_number() ? value->get<double>() : 0;
  if (!std::isfinite(number) || number <= 0)
    refuse(key, "a positive number");
  return number;
}

double Config::amount(std::string_view key) const {
  return !has(key) || *find(key) == 0 ? 0 : number(key);
}

bool Config::flag(std::string_view key, bool fallback) const {
  if (has(key) && !isFlag(key))
    refuse(key, "true or false");
  return has(key) ? find(key)->get<bool>() : fallback;
}

std::string Config::text(std::string_view key, std::string_view fallback) const {
  if (has(key) && !isText(key))
    refuse(key, "a string");
  return has(key) ? find(key)->get<std::string>() : std::string(fallback);
}

std::vector<double> Config::numbers(std::string_view key) const {
  std::vector<double> values;
  if (const Json *array = find(key)) {
    for (const Json &value : *array) {
      if (!array->is_array() || !value.is_number())
        refuse(key, "a list of numbers");
      values.push_back(value.get<double>());
    }
  }
  return values;
}

std::vector<int64_t> Config::integers(std::string_view key) const {
  const Json *values = find(key);
  // Iterating over a lone value gives that value.
  if (!values || values->empty() || values->is_object() ||
      !std::ranges::all_of(*values, &Json::is_number_integer))
    refuse(key, "a whole number, or a list of some");
  return {values->begin(), values->end()};
}

std::optional<double> Config::layerNumber(std::string_view key) const {
  if (!has(key))
    return std::nullopt;
  const std::vector<double> values = numbers(key);
  if (layerIndex >= std::ssize(values))
    refuse(key, "a number for each layer");
  return values[layerIndex];
}

std::optional<int64_t> Config::layerTypeCount() const {
  const Json *types = find("layer_types");
  return types && types->is_array() && !types->empty() ? std::optional<int64_t>(types->size())
                                                       : std::nullopt;
}

std::string Config::layerType() const {
  const Json *types = find("layer_types");
  if (!types)
    return "";
  if (!types->is_array() || layerIndex >= std::ssize(*types) || !(*types)[layerIndex].is_string())
    refuse("layer_types", "a string for each layer");
  return (*types)[layerIndex].get<std::string>();
}

} // namespace mlxcel::models
