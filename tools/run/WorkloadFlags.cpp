#include "tools/run/WorkloadFlags.h"

namespace mlxcel {

Flags workloadFlags(int defaultNewTokens) {
  const Option &promptTokens = optionWithKey("prompt_tokens");
  return {promptTokens,
          optionWithKey("max_tokens")
              .withHelp(fmt::format("Tokens to generate (default {})", defaultNewTokens))
              .withRange({2, promptTokens.range.most}),
          optionWithKey("batch")};
}

Workload readWorkload(const Settings &settings, int defaultNewTokens) {
  constexpr int DefaultPromptTokens = 512;
  return {.promptTokens = int(settings.integer("prompt_tokens").value_or(DefaultPromptTokens)),
          .newTokens = int(settings.integer("max_tokens").value_or(defaultNewTokens)),
          .batch = int(settings.integer("batch").value_or(1))};
}

} // namespace mlxcel
