#include "runtime/settings/CheckpointDefaults.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/settings/OptionTable.h"
#include "runtime/support/Error.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace mlxcel {

RunSettings samplingDefaults(const Checkpoint &checkpoint) {
  const bool isGguf = checkpoint.isGguf();
  const Path file = isGguf ? checkpoint.path() : checkpoint.path() / "generation_config.json";
  const Json generation = !isGguf && exists(file) ? readJsonFile(file) : Json();
  RunSettings defaults;
  for (const Option &option : allOptions()) {
    const std::string &name = isGguf ? option.also.ggufKey : option.also.generationKey;
    const Json &value = jsonMember(isGguf ? checkpoint.config() : generation, name);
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
  if (isGguf && defaults.contains("repetition_penalty")) // It was chosen for llama.cpp's window.
    defaults.insert({"repeat_last_n", {"64"}});
  if (jsonMember(generation, "do_sample") == false)
    defaults["temp"] = {"0"};
  return defaults;
}

} // namespace mlxcel
