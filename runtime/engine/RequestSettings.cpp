#include "runtime/engine/RequestSettings.h"

#include "runtime/constraint/Compiler.h"
#include "runtime/constraint/Constraint.h"

namespace mlxcel::engine {

void applySettings(Request &request, const RunSettings &settings) {
  const auto read = [&]<typename Number>(const char *key, Number &number) {
    // A float is read as a double, so that one too small for a float becomes 0.
    using Written = std::conditional_t<std::is_floating_point_v<Number>, double, Number>;
    number = Number(numberSetting<Written>(settings, key).value_or(number));
  };
  Sampler::forEachSetting(request.sampler, read);
  request.hasChosenSeed |= numberSetting<uint64_t>(settings, "seed").has_value();
  read("max_tokens", request.maxTokens);
  read("min_tokens", request.minTokens);
  read("reasoning_budget", request.reasoningBudget);
  if (const auto stops = settings.find("stop"); stops != settings.end())
    request.stops = stops->second;
  if (const auto eos = settings.find("ignore_eos"); eos != settings.end() && !eos->second.empty())
    request.ignoreEos = eos->second.back() == "true";
}

std::vector<std::string> constrain(Request &request, const constraint::Compiler &compiler,
                                   const Json &body, text::ChatPrompt *chat) {
  constraint::Constraint wanted(body);
  if (request.reasoningBudget >= 0 && request.reasoningBudget < request.maxTokens - 1)
    wanted.reasoningBudget = request.reasoningBudget;
  constraint::Compiled compiled = compiler.compile(wanted, chat);
  request.grammar = std::move(compiled.grammar);
  return std::move(compiled.omissions);
}

Request requestFrom(const RunSettings &settings) {
  // A filter would mean nothing at temperature 0.
  const bool samples =
      settings.contains("top_k") || settings.contains("top_p") || settings.contains("min_p");
  Request request{.sampler = {.temperature = samples ? 1.0F : 0.0F, .seed = randomSeed()}};
  applySettings(request, settings);
  return request;
}

} // namespace mlxcel::engine
