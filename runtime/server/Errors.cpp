#include "runtime/server/Errors.h"

#include <nlohmann/json.hpp>

namespace mlxcel::server {
namespace {

struct ErrorType {
  int status;
  const char *openAi, *anthropic;
};

constexpr const char *Invalid = "invalid_request_error";
constexpr ErrorType Types[] = {{401, "authentication_error", "authentication_error"},
                               {403, "permission_error", "permission_error"},
                               {404, Invalid, "not_found_error"},
                               {413, Invalid, "request_too_large"},
                               {429, "rate_limit_error", "rate_limit_error"},
                               {500, "server_error", "api_error"},
                               {503, "server_error", "overloaded_error"}};

ErrorType typeOf(const HttpError &error) {
  const auto *found = std::ranges::find(Types, error.status, &ErrorType::status);
  return found == std::end(Types) ? ErrorType{error.status, Invalid, Invalid} : *found;
}

} // namespace

Json openAiError(const HttpError &error) {
  const auto orNull = [](const std::string &text) { return text.empty() ? Json() : Json(text); };
  return {{"error",
           {{"message", error.what()},
            {"type", typeOf(error).openAi},
            {"param", orNull(error.param)},
            {"code", orNull(error.code)}}}};
}

Json anthropicError(const HttpError &error) {
  return {{"type", "error"},
          {"error", {{"type", typeOf(error).anthropic}, {"message", error.what()}}}};
}

} // namespace mlxcel::server
