#include "runtime/settings/ModelFile.h"

#include "runtime/hub/HubReference.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

namespace mlxcel {
namespace {

enum class Kind { Switch, Integer, Number, Text, Texts, Size, Layers, File, Model, Object };

struct Key {
  std::string_view table;
  std::string_view name;
  Kind kind;
};

constexpr Key Keys[] = {
    {"model", "source", Kind::Model},
    {"model", "revision", Kind::Text},
    {"model", "quantize", Kind::Text},
    {"compile", "targets", Kind::Texts},
    {"compile", "cpu_moe", Kind::Layers},
    {"run", "device", Kind::Text},
    {"run", "threads", Kind::Integer},
    {"run", "context", Kind::Integer},
    {"run", "json", Kind::Switch},
    {"run", "profile", Kind::Switch},
    {"run", "routing", Kind::Text},
    {"run", "no_fuse", Kind::Switch},
    {"run", "schedule_for", Kind::Text},
    {"run", "n", Kind::Integer},
    {"run", "max_tokens", Kind::Integer},
    {"run", "temp", Kind::Number},
    {"run", "top_k", Kind::Integer},
    {"run", "top_p", Kind::Number},
    {"run", "min_p", Kind::Number},
    {"run", "repetition_penalty", Kind::Number},
    {"run", "presence_penalty", Kind::Number},
    {"run", "frequency_penalty", Kind::Number},
    {"run", "seed", Kind::Integer},
    {"run", "stop", Kind::Texts},
    {"run", "system", Kind::Text},
    {"run", "chat_template_kwargs", Kind::Object},
    {"run", "chat_template_file", Kind::File},
    {"run", "no_chat_template", Kind::Switch},
    {"run", "ignore_eos", Kind::Switch},
    {"run", "draft_kind", Kind::Text},
    {"run", "prompt_lookup", Kind::Switch},
    {"run", "draft_model", Kind::Model},
    {"run", "draft_max", Kind::Integer},
    {"run", "no_draft_adaptive", Kind::Switch},
    {"run", "cpu_moe", Kind::Switch},
    {"run", "n_cpu_moe", Kind::Integer},
    {"run", "gpu_memory", Kind::Size},
    {"run", "prompt_tokens", Kind::Integer},
    {"run", "runs", Kind::Integer},
    {"run", "batch", Kind::Integer},
    {"run", "host", Kind::Text},
    {"run", "port", Kind::Integer},
    {"run", "api_key", Kind::Text},
    {"run", "cors_origin", Kind::Texts},
    {"run", "parallel", Kind::Integer},
    {"run", "cache_ram", Kind::Size},
};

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
        refuse(name, "unknown table [{}]; did you mean [{}]?", printable(name),
               nearestWord(name, Tables));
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

  const Key &findKey(std::string_view table, const toml::key &written) const {
    std::vector<std::string_view> names;
    for (const Key &key : Keys) {
      if (key.table == table && key.name == written.str())
        return key;
      if (key.table == table || table.empty())
        names.push_back(key.name);
    }
    for (const Key &key : Keys)
      if (key.name == written.str())
        refuse(written, "`{}` belongs under [{}]", key.name, key.table);
    // A flag's long spelling, such as "temperature", is near to its key in meaning but not in
    // edits.
    const auto abbreviation = std::ranges::find_if(names, [&](std::string_view name) {
      return name.size() > 3 && written.str().starts_with(name);
    });
    refuse(written, "unknown key `{}`; did you mean `{}`?", printable(written),
           abbreviation != names.end() ? *abbreviation : nearestWord(written, names));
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
    switch (key.kind) {
    case Kind::Switch:
      expect(value.is_boolean(), "true or false");
      return value.value_or(false) ? "true" : "false";
    case Kind::Layers:
      expect(value.is_boolean() || (integer >= 0 && integer <= AllLayers),
             "true, false or a number of layers");
      return std::to_string(integer.value_or(value.value_or(false) ? AllLayers : 0));
    case Kind::Integer:
      expect(value.is_integer(), "a whole number");
      return std::to_string(*integer);
    case Kind::Number:
      expect(value.is_number(), "a number");
      return fmt::format("{}", value.value_or(0.0));
    case Kind::Size:
      expect(value.is_string() || value.is_integer(), "a size such as \"8G\"");
      return integer ? std::to_string(*integer) : text;
    case Kind::Object:
      expect(value.is_string() || value.is_table(), "a table, or JSON in quotes");
      return value.is_string() ? text : asJson(value);
    case Kind::Text:
    case Kind::Texts:
      expect(value.is_string(), "text in quotes");
      return text;
    case Kind::File:
    case Kind::Model:
      expect(!trimSpace(text).empty(), "a name in quotes");
      if (std::error_code ignored;
          key.kind == Kind::Model && !exists(beside(text), ignored) && HubReference::parse(text))
        return text;
      return beside(text);
    }
    return text;
  }

  void store(const Key &key, const toml::node &value) {
    std::vector<std::string> values;
    if (key.kind == Kind::Texts && value.is_array())
      for (const toml::node &element : *value.as_array())
        values.push_back(spell(key, element));
    else
      values.push_back(spell(key, value));

    if (key.table == "run")
      settings.run[key.name == "n" ? "max_tokens" : std::string(key.name)] = values;
    else if (key.name == "targets")
      settings.targets = values;
    else if (key.name == "cpu_moe")
      settings.cpuMoeLayers = std::stoi(values[0]);
    else if (key.name == "source")
      settings.source = values[0];
    else if (key.name == "revision")
      settings.revision = values[0];
    else if (settings.quantize = lowerCase(values[0]);
             settings.quantize != "q8" && settings.quantize != "q4")
      refuse(value, R"(`quantize` must be "q8" or "q4", not "{}")", printable(values[0]));
  }

  const Path &path;
  ModelSettings settings;
};

} // namespace

ModelSettings readModelFile(const Path &path) { return Reader(path).read(); }

} // namespace mlxcel
