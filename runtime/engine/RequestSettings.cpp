#include "runtime/engine/RequestSettings.h"

namespace mlxcel {

Request requestFrom(RunSettings settings) {
  const auto number = [&](const char *key, double otherwise) {
    return float(numberSetting<double>(settings, key).value_or(otherwise));
  };
  // A filter would mean nothing at temperature 0.
  const bool samples =
      settings.contains("top_k") || settings.contains("top_p") || settings.contains("min_p");

  Request request{.stops = settings["stop"]};
  request.sampler = {.temperature = number("temp", samples ? 1 : 0),
                     .topK = numberSetting<int>(settings, "top_k").value_or(0),
                     .topP = number("top_p", 1),
                     .minP = number("min_p", 0),
                     .repetitionPenalty = number("repetition_penalty", 1),
                     .presencePenalty = number("presence_penalty", 0),
                     .frequencyPenalty = number("frequency_penalty", 0),
                     .seed = numberSetting<uint64_t>(settings, "seed").value_or(randomSeed())};
  request.maxTokens = numberSetting<int>(settings, "max_tokens").value_or(request.maxTokens);
  const std::vector<std::string> &ignoresEos = settings["ignore_eos"];
  request.ignoreEos = !ignoresEos.empty() && ignoresEos.back() == "true";
  return request;
}

} // namespace mlxcel
