#include "runtime/text/chat/TemplateAbilities.h"

#include "runtime/text/Strings.h"
#include "runtime/text/chat/Fitting.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace mlxcel::text {
namespace {

constexpr std::string_view Efforts[] = {"none", "minimal", "low", "medium", "high", "xhigh", "max"};

/// Makes the messages of a trial. Each text that it hands out is "#1", "#2" and so on.
class Trial {
public:
  Trial &say(const char *role) {
    messages.push_back({{"role", role}, {"content", nextText()}});
    return *this;
  }

  Trial &call(int calls, bool withText = false, std::string_view idStart = "call") {
    const auto callId = [&](int index) { return fmt::format("{}{:05}", idStart, index); };
    Json message = {{"role", "assistant"}, {"content", withText ? nextText() : ""}};
    for (int index = 0; index < calls; ++index)
      message["tool_calls"].push_back(
          {{"id", callId(index)},
           {"type", "function"},
           {"function", {{"name", "f"}, {"arguments", {{"a", nextText()}}}}}});
    messages.push_back(std::move(message));
    for (int index = 0; index < calls; ++index)
      say("tool").messages.back()["tool_call_id"] = callId(index);
    return *this;
  }

  Json request() const {
    return {{"messages", messages}, {"chat_template_kwargs", {{"tools", Json::array()}}}};
  }

  /// Whether the prompt has every text, in order.
  bool passes(const TemplateAbilities::Render &render) const {
    const std::string prompt = render(request());
    std::string_view rest = prompt;
    for (int text = 1; text <= texts; ++text)
      if (!takeUntil(rest, fmt::format("#{}", text)))
        return false;
    return true;
  }

private:
  std::string nextText() { return fmt::format("#{}", ++texts); }

  Json messages = Json::array();
  int texts = 0;
};

} // namespace

TemplateAbilities::TemplateAbilities(const Render &render) {
  Json withParts = Trial().say("user").request();
  withParts["messages"][0]["content"] = Json::array({{{"type", "text"}, {"text", "#1"}}});
  const std::string parts = render(withParts);
  readsParts = contains(parts, "#1") && !contains(parts, "'#1'") && !contains(parts, "\"#1\"");
  readsLaterSystem = Trial().say("system").say("system").say("user").passes(render) &&
                     Trial().say("user").say("assistant").say("system").say("user").passes(render);
  if (!Trial().say("user").passes(render)) {
    readsStrings = !readsParts;
    return; // The other trials would fail for the same cause.
  }
  readsSystem = Trial().say("system").say("user").passes(render);
  readsLoneSystem = Trial().say("system").passes(render);
  repeatsRoles = Trial().say("user").say("user").passes(render);
  readsCalls = Trial().say("user").call(1).passes(render);
  readsManyCalls = Trial().say("user").call(2).passes(render);
  readsTextWithCalls = Trial().say("user").call(1, true).passes(render);
  readsUserAfterResult = !readsCalls || Trial().say("user").call(1).say("user").passes(render);
  needsShortCallIds = readsCalls && !Trial().say("user").call(1, false, "call_").passes(render);
  readsLoneResult = Trial().say("user").say("tool").passes(render);

  const auto offers = [&](const Json &function) {
    const Json tool = {{"type", "function"}, {"function", function}};
    const Json messages = Trial().say("user").request()["messages"];
    return !render({{"messages", messages}, {"tools", Json::array({tool})}}).empty();
  };
  const Json bare = {{"name", "f"}};
  needsWholeFunctions = !offers(bare) && offers(completeFunction(bare));

  const auto takes = [&](std::string_view effort) {
    Json request = Trial().say("user").request();
    request["reasoning_effort"] = effort;
    return !render(request).empty();
  };
  takesAnyEffort = takes("unheard of");
  if (!takesAnyEffort)
    std::ranges::copy_if(Efforts, std::back_inserter(efforts), takes);
}

std::string_view TemplateAbilities::nearestEffort(std::string_view asked) const {
  const auto rank = [](std::string_view effort) {
    return std::ranges::find(Efforts, effort) - std::begin(Efforts);
  };
  if (takesAnyEffort || std::ranges::count(efforts, asked))
    return asked;
  if (asked == "none" || rank(asked) == std::ssize(Efforts))
    return {};
  std::string_view nearest; // Of two that are as near, the higher.
  for (const std::string_view effort : efforts)
    if (effort != "none" && (nearest.empty() || std::abs(rank(effort) - rank(asked)) <=
                                                    std::abs(rank(nearest) - rank(asked))))
      nearest = effort;
  return nearest;
}

} // namespace mlxcel::text
