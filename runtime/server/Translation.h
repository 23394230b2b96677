// Pieces of a chat-completions body, for the APIs whose requests are translated to one.
#pragma once

#include "runtime/support/Json.h"

#include <string>

namespace mlxcel::server {

class Body;

/// Refuses the field `where` unless `object` has this string.
std::string_view requireText(const Json &object, std::string_view key, const std::string &where);
/// Null passes for an empty one.
void requireList(const Json &value, const std::string &where);

Json textPart(std::string_view text);
Json imagePart(std::string_view url);
/// For a sound or the like in a tool's result. A refusal would end the agent's conversation, which
/// sends that result again with each turn.
Json unreadablePart(std::string_view type);

/// `tool` gives the `description` and `strict`.
Json chatTool(std::string_view name, const Json &tool, const Json &parameters);
Json chatCall(const Json &id, std::string_view name, const Json &arguments);
Json namedChoice(std::string_view name);

/// These APIs have no place in a response for several choices or for log-probabilities.
void refuseChatOnlyFields(Body &body);

} // namespace mlxcel::server
