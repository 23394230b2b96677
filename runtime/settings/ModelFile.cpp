#include "runtime/settings/ModelFile.h"

#include "runtime/hub/HubReference.h"
#include "runtime/hub/OllamaStore.h"
#include "runtime/settings/OptionTable.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

namespace mlxcel {
namespace {

struct Key {
  std::string_view table;
  std::string name;
  Option::Type type;
  std::string setting; // Its name in `RunSettings`, for a key of [run].
};

std::vector<Key> allKeys() {
  std::vector<Key> keys = {
      {"model", "source", Option::ModelName},  {"model", "revision", Option::Text},
      {"model", "quantize", Option::Choice},   {"compile", "targets", Option::Texts},
      {"compile", "cpu_moe", Option::Integer}, {"compile", "images", Option::Switch}};
  for (const Option &option : allOptions())
    for (const std::string &name : {option.also.keyAlias, option.key()})
      if (option.also.isKey && !name.empty())
        keys.push_back({"run", name, option.type, option.key()});
  return keys;
}

constexpr std::string_view Tables[] = {"model", "compile", "run"};

std::string asJson(const toml::node &value) {
  std::ostringstream text;
  text << toml::json_formatter(value);
  return text.str();
}

class Reader {
public:
  explicit Reader(const Path &path) : path(path) {}

  ModelSettings read() {
    for (const auto &[name, node] : parse()) {
      if (std::ranges::count(Tables, name.str()) && node.is_table())
        for (const auto &[key, value] : *node.as_table())
          store(findKey(name, key), value);
      else if (node.is_table())
        refuseTable(name);
      else
        findKey("", name);
    }
    if (settings.source.empty())
      fail("{}: [model] needs a `source`: a checkpoint's path or a hub id", path.string());
    return settings;
  }

private:
  toml::table parse() const {
    try {
      return toml::parse(readTextFile(path));
    } catch (const toml::parse_error &error) {
      refuse(error, "{}", error.description());
    }
  }

  template <typename Located, typename... Args>
  [[noreturn]] void refuse(const Located &at, fmt::format_string<Args...> format,
                           Args &&...args) const {
    fail("{}, line {}: {}", path.string(), at.source().begin.line,
         fmt::format(format, std::forward<Args>(args)...));
  }

  [[noreturn]] void refuseTable(const toml::key &written) const {
    if (const std::string_view nearest = nearestWord(written, Tables); !nearest.empty())
      refuse(written, "unknown table [{}]; did you mean [{}]?", printable(written), nearest);
    refuse(written, "unknown table [{}]: there are [model], [compile] and [run]",
           printable(written));
  }

  const Key &findKey(std::string_view table, const toml::key &written) const {
    std::vector<std::string_view> names;
    for (const Key &key : keys) {
      if (key.table == table && key.name == written.str())
        return key;
      if (key.table == table || table.empty())
        names.push_back(key.name);
    }
    for (const Key &key : keys)
      if (key.name == written.str())
        refuse(written, "`{}` belongs under [{}]", key.name, key.table);
    const std::string_view nearest = nearestWord(written, names);
    refuse(written, "unknown key `{}`{}", printable(written),
           nearest.empty() ? "" : fmt::format("; did you mean `{}`?", nearest));
  }

  Path beside(const std::string &name) const {
    return std::filesystem::absolute(path).parent_path() / expandHome(name);
  }

  /// The value as it would be typed after a flag.
  std::string spell(const Key &key, const toml::node &value) const {
    const auto expect = [&](bool met, std::string_view wanted) {
      if (!met)
        refuse(value, "`{}` must be {}", key.name, wanted);
    };
    std::string text = value.value_or(std::string());
    const auto integer = value.value_exact<int64_t>();
    switch (key.type) {
    case Option::Switch:
      expect(value.is_boolean(), "true or false");
      return value.value_or(false) ? "true" : "false";
    case Option::Integer:
    case Option::Seed:
      expect(value.is_integer(), "a whole number");
      return std::to_string(*integer);
    case Option::Number:
      expect(value.is_number(), "a number");
      return fmt::format("{}", value.value_or(0.0));
    case Option::Size:
      expect(value.is_string() || value.is_integer(), "a size such as \"8G\"");
      return integer ? std::to_string(*integer) : text;
    case Option::Object:
      expect(value.is_string() || value.is_table(), "a table, or JSON in quotes");
      return value.is_string() ? text : asJson(value);
    case Option::Text:
    case Option::Texts:
    case Option::Choice:
      expect(value.is_string(), "text in quotes");
      return text;
    case Option::FileName:
    case Option::ModelName:
      expect(!trimSpace(text).empty(), "a name in quotes");
      if (std::error_code ignored; key.type == Option::ModelName &&
                                   !exists(beside(text), ignored) &&
                                   (isOllamaName(text) || HubReference::parse(text)))
        return text;
      return beside(text);
    }
    return text;
  }

  int countLayers(const toml::node &value) const {
    const auto count = value.value_exact<int64_t>();
    if (!value.is_boolean() && !(count >= 0 && count <= AllLayers))
      refuse(value, "`cpu_moe` must be true, false or a number of layers");
    return int(count.value_or(value.value_or(false) ? AllLayers : 0));
  }

  void store(const Key &key, const toml::node &value) {
    if (key.table == "compile" && key.name == "cpu_moe") {
      settings.cpuMoeLayers = countLayers(value);
      return;
    }
    std::vector<std::string> values;
    if (key.type == Option::Texts && value.is_array())
      for (const toml::node &element : *value.as_array())
        values.push_back(spell(key, element));
    else
      values.push_back(spell(key, value));

    if (key.table == "run")
      settings.run[key.setting] = values;
    else if (key.name == "targets")
      settings.targets = values;
    else if (key.name == "images")
      settings.images = values[0] == "true";
    else if (key.name == "source")
      settings.source = values[0];
    else if (key.name == "revision")
      settings.revision = values[0];
    else if (settings.quantize = lowerCase(values[0]);
             settings.quantize != "q8" && settings.quantize != "q4")
      refuse(value, R"(`quantize` must be "q8" or "q4", not "{}")", printable(values[0]));
  }

  const Path &path;
  const std::vector<Key> keys = allKeys();
  ModelSettings settings;
};

} // namespace

ModelSettings readModelFile(const Path &path) { return Reader(path).read(); }

} // namespace mlxcel
