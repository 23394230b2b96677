#include "runtime/server/AccessPolicy.h"

#include "runtime/support/Text.h"
#include "runtime/text/Strings.h"

#include <algorithm>

namespace mlxcel::server {
namespace {

/// Takes a time that depends on the length of `given` alone.
bool isSecret(std::string_view given, std::string_view secret) {
  volatile size_t difference = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size(); ++i)
    difference = difference | static_cast<unsigned char>(given[i] ^ secret[i % secret.size()]);
  return difference == 0;
}

std::string_view bearerToken(const HttpRequest &request) {
  constexpr std::string_view Scheme = "bearer ";
  std::string_view value = request.header("authorization");
  return lowerCase(value.substr(0, Scheme.size())) == Scheme
             ? trimSpace(value.substr(Scheme.size()))
             : std::string_view();
}

/// Whether nobody on the internet can own this name: it is an address, or of the local network.
bool isPrivateName(std::string_view host) {
  const std::string_view name = host.substr(0, host.rfind(':'));
  return name.starts_with('[') || name.find_first_not_of("0123456789.") == name.npos ||
         name.find('.') == name.npos || name.ends_with(".local") || name.ends_with(".localhost");
}

/// Whether the request comes from the server's own page. Any site can point its name at this
/// machine and so pass for that, which only a key makes harmless.
bool isOwnPage(const HttpRequest &request, bool needsKey) {
  const std::string host(request.header("host"));
  const std::string_view origin = request.header("origin");
  return (origin == "http://" + host || origin == "https://" + host) &&
         (needsKey || isPrivateName(host));
}

} // namespace

void AccessPolicy::admit(const HttpRequest &request, HttpResponse &response) const {
  // Leaving out the headers would only hide the answer. Any page could still set the model to work.
  if (std::string_view origin = request.header("origin"); !origin.empty()) {
    if (!isOwnPage(request, !apiKey.empty()) &&
        std::ranges::none_of(origins, [&](auto &one) { return one == origin || one == "*"; }))
      throw HttpError(
          403, fmt::format("the origin '{}' is not allowed: see --cors-origin", printable(origin)));
    response.setHeader("Access-Control-Allow-Origin", origin);
    response.setHeader("Vary", "Origin");
    if (request.method == "OPTIONS") {
      response.setHeader("Access-Control-Allow-Methods", "GET, POST");
      response.setHeader("Access-Control-Allow-Headers",
                         request.header("access-control-request-headers"));
    }
  }
  // The page holds no secret, and asks for the key.
  bool isOpen = request.method == "OPTIONS" || request.path == "/" || request.path == "/health" ||
                request.path == "/v1/health";
  if (!isOpen && !apiKey.empty() && !isSecret(bearerToken(request), apiKey) &&
      !isSecret(request.header("x-api-key"), apiKey)) {
    response.setHeader("WWW-Authenticate", "Bearer");
    throw HttpError(401, "the API key is missing or wrong", {}, "invalid_api_key");
  }
}

} // namespace mlxcel::server
