#include "runtime/server/page/ChatPage.h"

#include "runtime/server/Body.h"
#include "runtime/server/Limits.h"
#include "runtime/server/ReplyWriter.h"
#include "runtime/server/page/Markdown.h"

namespace mlxcel::server {

void sendChatPage(HttpResponse &response) {
  // Should markup ever get into a reply, it could still run nothing and fetch nothing.
  const std::string nonce = randomId("");
  std::string page(ChatPageHtml);
  for (const std::string_view tag : {"<script>", "<style>"})
    for (size_t at = 0; (at = page.find(tag, at)) != page.npos;)
      page.insert(at + tag.size() - 1, fmt::format(" nonce=\"{}\"", nonce));
  response.setHeader("Content-Security-Policy",
                     fmt::format("default-src 'none'; script-src 'nonce-{0}'; style-src "
                                 "'nonce-{0}'; img-src data:; connect-src 'self'; base-uri 'none'; "
                                 "form-action 'none'; frame-ancestors 'none'",
                                 nonce));
  response.setHeader("Cache-Control", "no-cache");
  response.send(200, "text/html; charset=utf-8", std::move(page));
}

void sendMarkdownAsHtml(HttpRequest &request, HttpResponse &response) {
  Body body(request);
  const std::optional<std::string> text = body.text("text");
  if (!text || text->size() > limits::MarkdownBytes)
    refuseField("text", fmt::format("must be a string of at most {} bytes", limits::MarkdownBytes));
  response.send(200, "application/json", compactJson({{"html", markdownAsHtml(*text)}}));
}

} // namespace mlxcel::server
