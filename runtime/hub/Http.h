// The little of HTTP that the hub client needs, over libcurl.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace mlxcel {

struct FetchResponse {
  int status = 0;
  std::map<std::string, std::string> headers; // By lower-case name.
  std::string location;                       // Absolute, when this is a redirect.
  std::string failure;                        // Why the transfer broke off, if it did.
  bool unreachable = false;                   // No connection was made.

  bool isSuccess() const { return failure.empty() && status / 100 == 2; }
  std::string header(const std::string &name) const;
};

struct FetchRequest {
  std::string url;
  std::string token;  // Sent as a bearer token.
  uint64_t from = 0;  // The first byte wanted.
  uint64_t until = 0; // The first byte not wanted. 0: the end.
  /// Receives a successful response's body, and may throw. Without it the request is a HEAD.
  std::function<void(int status, std::string_view bytes)> body;
};

/// One exchange. Redirects are the caller's to follow, since it knows who may see the token.
FetchResponse exchange(const FetchRequest &request);

/// Whether both have the same scheme, host and port.
bool sameOrigin(const std::string &first, const std::string &second);

/// Escapes all but letters, digits, `-._~` and the characters in `kept`.
std::string percentEncode(std::string_view text, std::string_view kept = "");

} // namespace mlxcel
