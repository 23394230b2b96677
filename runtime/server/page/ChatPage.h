// The page at `/`, and the one route that only it needs.
#pragma once

#include "runtime/server/Http.h"

namespace mlxcel::server {

/// chat.html with its style sheet and scripts. The build defines it.
extern const std::string_view ChatPageHtml;

void sendChatPage(HttpResponse &response);
/// From `{"text": MARKDOWN}` to `{"html": HTML}`.
void sendMarkdownAsHtml(HttpRequest &request, HttpResponse &response);

} // namespace mlxcel::server
