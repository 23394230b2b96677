#pragma once

#include <string>
#include <string_view>

namespace mlxcel::server {

/// GitHub's Markdown as HTML that is safe in a page, whoever wrote it. Tags are shown as text, an
/// image becomes a link, and a link that would run a script leads nowhere. An `Error` if it would
/// take more than `limits::MarkdownMemory` or `limits::MarkdownTime`.
std::string markdownAsHtml(std::string_view markdown);

} // namespace mlxcel::server
