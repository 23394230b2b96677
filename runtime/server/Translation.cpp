#include "runtime/server/Translation.h"

#include "runtime/server/Body.h"
#include "runtime/support/Text.h"

namespace mlxcel::server {

std::string_view requireText(const Json &object, std::string_view key, const std::string &where) {
  if (!jsonMember(object, key).is_string())
    refuseField(where, fmt::format("has an entry whose '{}' is missing or not a string", key));
  return text::textMember(object, key);
}

void requireList(const Json &value, const std::string &where) {
  if (!value.is_array() && !value.is_null())
    refuseField(where, "must be a list");
}

Json textPart(std::string_view text) { return {{"type", "text"}, {"text", text}}; }

Json imagePart(std::string_view url) { return {{"type", "image_url"}, {"image_url", url}}; }

Json unreadablePart(std::string_view type) {
  return textPart(fmt::format("[{} left out: this model cannot read it]", printable(type)));
}

Json chatTool(std::string_view name, const Json &tool, const Json &parameters) {
  Json function = {{"name", name}, {"description", text::textMember(tool, "description")}};
  if (!parameters.is_null())
    function["parameters"] = parameters;
  if (jsonMember(tool, "strict") == true)
    function["strict"] = true;
  return {{"type", "function"}, {"function", std::move(function)}};
}

Json chatCall(const Json &id, std::string_view name, const Json &arguments) {
  return {
      {"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}};
}

Json namedChoice(std::string_view name) {
  return {{"type", "function"}, {"function", {{"name", name}}}};
}

void refuseChatOnlyFields(Body &body) {
  for (const char *name : {"n", "logprobs", "top_logprobs"})
    if (const Json value = body.remove(name);
        !value.is_null() && value != false && value != int(name == std::string_view("n")))
      refuseField(name, "is supported only by /v1/chat/completions");
}

} // namespace mlxcel::server
