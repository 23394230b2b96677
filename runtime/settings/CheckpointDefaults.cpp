#include "runtime/settings/CheckpointDefaults.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/settings/OptionTable.h"
#include "runtime/support/Error.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <functional>

namespace mlxcel {

static RunSettings readNumbers(const Json &values, const Path &file,
                               const std::function<std::string(const Option &)> &nameOf) {
  RunSettings defaults;
  for (const Option &option : allOptions()) {
    const std::string name = nameOf(option);
    const Json &value = jsonMember(values, name);
    if (name.empty() || value.is_null())
      continue;
    if (!value.is_number() || !std::isfinite(value.get<float>()))
      fail("{}: {} must be a number", file.string(), name);
    // As a float, so that a GGUF's 0.7 reads "0.7". Every negative count means the same.
    defaults[option.key()] = {
        option.type == Option::Integer
            ? std::to_string(std::lround(std::clamp(value.get<double>(), option.range.least, 1e9)))
            : fmt::format("{}", value.get<float>())};
  }
  return defaults;
}

/// A penalty that was chosen for llama.cpp or Ollama was chosen for their window.
static RunSettings withPenaltyWindow(RunSettings defaults) {
  if (defaults.contains("repetition_penalty"))
    defaults.insert({"repeat_last_n", {"64"}});
  return defaults;
}

RunSettings ollamaDefaults(const Path &parameters) {
  // It has the settings that a GGUF has, under the names of a request's fields.
  return withPenaltyWindow(
      readNumbers(readJsonFile(parameters), parameters, [](const Option &option) {
        return option.also.ggufKey.empty() ? "" : std::string(option.also.fields.front());
      }));
}

RunSettings samplingDefaults(const Checkpoint &checkpoint) {
  if (checkpoint.isGguf())
    return withPenaltyWindow(readNumbers(checkpoint.config(), checkpoint.path(),
                                         [](const Option &option) { return option.also.ggufKey; }));
  const Path file = checkpoint.path() / "generation_config.json";
  const Json generation = exists(file) ? readJsonFile(file) : Json();
  RunSettings defaults =
      readNumbers(generation, file, [](const Option &option) { return option.also.generationKey; });
  if (jsonMember(generation, "do_sample") == false)
    defaults["temp"] = {"0"};
  return defaults;
}

} // namespace mlxcel
