#pragma once

#include "runtime/server/Http.h"

#include <vector>

namespace mlxcel::server {

struct AccessPolicy {
  std::string apiKey;               // Empty lets anyone in.
  std::vector<std::string> origins; // Of the web pages that may call; "*" for any.

  /// Throws the refusal, or adds the headers that let a browser read the response.
  void admit(const HttpRequest &request, HttpResponse &response) const;
};

} // namespace mlxcel::server
