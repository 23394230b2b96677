#include "runtime/text/chat/Fitting.h"

#include "runtime/text/JsonFields.h"
#include "runtime/text/chat/ChatRequest.h"

#include <fmt/core.h>

#include <span>

namespace mlxcel::text {
namespace {

constexpr std::string_view ToolsOpening =
    "# Tools\n\nYou may call these functions to help the user:\n<tools>\n";
constexpr std::string_view ToolsClosing =
    "</tools>\n\nTo call a function, write exactly this, with its name and its arguments as JSON:\n"
    "<tool_call>\n{\"name\": \"function_name\", \"arguments\": {\"key\": \"value\"}}\n"
    "</tool_call>\n"
    "The result comes back between <tool_response> tags. If no function helps, just answer.";

bool hasRole(const Json &message, std::string_view role) {
  return textMember(message, "role") == role;
}

bool endsWithRole(const Json &messages, std::string_view role) {
  return !messages.empty() && hasRole(messages.back(), role);
}

void addText(Json &message, std::string_view more, std::string_view separator = "\n\n") {
  std::string text = contentText(message);
  message["content"] = std::move(text.append(text.empty() ? "" : separator).append(more));
}

void addInstruction(Json &messages, std::string_view text) {
  if (!hasRole(messages[0], "system"))
    messages.insert(messages.begin(), Json{{"role", "system"}, {"content", ""}});
  addText(messages[0], text);
}

std::string spellResult(const Json &message) {
  return fmt::format("<tool_response>\n{}\n</tool_response>", contentText(message));
}

/// Moving a later one to the front would change the whole prefix.
Json placeSystemMessages(Json messages) {
  Json placed = Json::array();
  for (Json &message : messages) {
    if (hasRole(message, "system") && placed.size() == 1 && endsWithRole(placed, "system")) {
      addText(placed[0], contentText(message));
      continue;
    }
    if (hasRole(message, "system") && !placed.empty())
      message["role"] = "user";
    placed.push_back(std::move(message));
  }
  return placed;
}

/// Adds an assistant's message with calls, and the results that follow it.
void addExchange(Json &fitted, Json message, std::span<Json> results,
                 const TemplateAbilities &abilities) {
  const Json calls = message["tool_calls"];
  if (!abilities.readsTextWithCalls && !textMember(message, "content").empty()) {
    message.erase("tool_calls");
    fitted.push_back(std::exchange(message, {{"role", "assistant"}, {"content", ""}}));
  }
  message["tool_calls"] = Json::array();
  for (const Json &call : calls) {
    message["tool_calls"].push_back(call);
    if (abilities.readsManyCalls || &call == &calls.back())
      continue;
    fitted.push_back(std::exchange(message, {{"role", "assistant"}, {"content", ""}}));
    const auto own = std::ranges::find_if(results, [&](const Json &result) {
      return jsonMember(result, "tool_call_id") == jsonMember(call, "id");
    });
    if (own != results.end()) {
      std::rotate(results.begin(), own, own + 1);
      fitted.push_back(std::move(results.front()));
      results = results.subspan(1);
    }
  }
  fitted.push_back(std::move(message));
  std::ranges::move(results, std::back_inserter(fitted));
}

Json fitCalls(Json messages, const TemplateAbilities &abilities) {
  Json fitted = Json::array();
  for (std::span rest(messages.get_ref<Json::array_t &>()); !rest.empty();) {
    Json &message = rest.front();
    size_t taken = 1;
    if (message.contains("tool_calls")) {
      while (taken < rest.size() && hasRole(rest[taken], "tool"))
        ++taken;
      addExchange(fitted, std::move(message), rest.subspan(1, taken - 1), abilities);
    } else if (hasRole(message, "tool") && !abilities.readsLoneResult) {
      fitted.push_back({{"role", "user"}, {"content", spellResult(message)}});
    } else {
      fitted.push_back(std::move(message));
    }
    rest = rest.subspan(taken);
  }
  return fitted;
}

/// Equal ids stay equal.
void shortenCallIds(Json &messages) {
  const auto shorten = [](Json &object, const char *key) {
    object[key] =
        fmt::format("{:09x}", std::hash<std::string_view>()(textMember(object, key)) >> 28);
  };
  for (Json &message : messages) {
    if (hasRole(message, "tool"))
      shorten(message, "tool_call_id");
    if (message.contains("tool_calls"))
      for (Json &call : message["tool_calls"])
        shorten(call, "id");
  }
}

Json alternate(Json messages) {
  Json turns = Json::array();
  for (Json &message : messages) {
    const std::string role = message["role"];
    if (role == "assistant" && (turns.empty() || endsWithRole(turns, "system")))
      turns.push_back({{"role", "user"}, {"content", ""}});
    if (role != "tool" && endsWithRole(turns, role) && !message.contains("tool_calls") &&
        !turns.back().contains("tool_calls"))
      addText(turns.back(), contentText(message));
    else
      turns.push_back(std::move(message));
  }
  return turns;
}

/// Mistral's templates count neither calls nor results as turns, and refuse an empty answer.
Json alternateAroundCalls(Json messages) {
  Json turns = Json::array();
  bool awaitsAnswer = false;
  for (Json &message : messages) {
    if (hasRole(message, "user") && std::exchange(awaitsAnswer, true)) {
      turns.push_back({{"role", "assistant"}, {"content", "..."}});
    } else if (hasRole(message, "assistant")) {
      if (!awaitsAnswer)
        turns.push_back({{"role", "user"}, {"content", ""}});
      awaitsAnswer = message.contains("tool_calls");
    }
    turns.push_back(std::move(message));
  }
  return turns;
}

} // namespace

Json fitLightly(Json messages, const TemplateAbilities &abilities) {
  if (!abilities.readsParts)
    for (Json &message : messages)
      message["content"] = contentText(message);
  return abilities.readsLaterSystem ? messages : placeSystemMessages(std::move(messages));
}

Json fitTurns(Json messages, const TemplateAbilities &abilities) {
  for (Json &message : messages) // Templates that walk parts glue them, or show only the first.
    message["content"] = contentText(message);
  if (!abilities.readsLaterSystem)
    messages = placeSystemMessages(std::move(messages));
  const bool readsFirst = messages.size() == 1 ? abilities.readsLoneSystem : abilities.readsSystem;
  if (hasRole(messages[0], "system") && !readsFirst)
    messages[0]["role"] = "user";
  if (abilities.needsShortCallIds)
    shortenCallIds(messages);
  messages = fitCalls(std::move(messages), abilities);
  if (!abilities.repeatsRoles)
    messages = alternate(std::move(messages));
  return abilities.readsUserAfterResult ? messages : alternateAroundCalls(std::move(messages));
}

Json completeFunction(Json function) {
  if (function["description"].is_null())
    function["description"] = "";
  if (function["parameters"].is_null())
    function["parameters"] = {{"type", "object"}, {"properties", Json::object()}};
  return function;
}

Json completeFunctions(Json request) {
  for (Json &tool : request["tools"])
    if (jsonMember(tool, "function").is_object())
      tool["function"] = completeFunction(std::move(tool["function"]));
  return request;
}

Json spellOutCalls(Json messages, ToolSyntax syntax) {
  for (Json &message : messages) {
    for (const Json &call : Json(jsonMember(message, "tool_calls"))) {
      const CallFrame frame(syntax, textMember(call["function"], "name"));
      addText(message, frame.head + compactJson(call["function"]["arguments"]) + frame.tail, "\n");
    }
    message.erase("tool_calls");
  }
  return messages;
}

Json spellOutTools(Json messages, const Json &tools) {
  Json spelt = Json::array();
  bool followsResult = false;
  for (Json &message : spellOutCalls(std::move(messages), ToolSyntax::TaggedJson)) {
    const bool isResult = hasRole(message, "tool");
    if (isResult && followsResult)
      addText(spelt.back(), spellResult(message), "\n");
    else if (isResult)
      spelt.push_back({{"role", "user"}, {"content", spellResult(message)}});
    else
      spelt.push_back(std::move(message));
    followsResult = isResult;
  }
  if (tools.empty())
    return spelt;

  std::string description(ToolsOpening);
  for (const Json &tool : tools)
    description += compactJson(jsonMember(tool, "function")) + '\n';
  addInstruction(spelt, description.append(ToolsClosing));
  return spelt;
}

Json describeAnswer(Json messages, const Json &schema) {
  addInstruction(messages, "When you need no more function calls, answer only with JSON that fits "
                           "this schema:\n" +
                               compactJson(schema));
  return messages;
}

} // namespace mlxcel::text
