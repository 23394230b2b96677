#include "runtime/server/page/Markdown.h"

#include "runtime/server/Limits.h"
#include "runtime/support/Error.h"

#include <cmark-gfm-extension_api.h>
#include <cmark-gfm.h>

#include <cstring>
#include <memory_resource>
#include <mutex>
#include <vector>

// In some releases this function's own header includes a file that is not installed.
extern "C" void cmark_gfm_core_extensions_ensure_registered();

namespace mlxcel::server {
namespace {

/// Without CMARK_OPT_UNSAFE the library sanitises: it writes no raw HTML, and no harmful URL.
constexpr int Options =
    CMARK_OPT_HARDBREAKS | CMARK_OPT_VALIDATE_UTF8 | CMARK_OPT_STRIKETHROUGH_DOUBLE_TILDE;
constexpr size_t FedBytes = 128;

/// All that the library allocates while it lives. A short text can take gigabytes,
/// as a wide table or as many uses of a long link, and minutes, as deeply nested lists. So both
/// have a limit.
class Arena {
public:
  Arena() { current = this; }
  ~Arena() { current = nullptr; }

  void checkTime() const {
    if (std::chrono::steady_clock::now() > deadline)
      fail("the text takes more than {} s to format", limits::MarkdownTime.count());
  }

  cmark_mem calls{[](size_t count, size_t bytes) { return current->take(count * bytes); },
                  [](void *old, size_t bytes) { return current->grow(old, bytes); }, [](void *) {}};

private:
  struct alignas(std::max_align_t) Header {
    size_t bytes;
  };

  void *take(size_t bytes) {
    checkTime();
    taken += sizeof(Header) + bytes;
    if (taken > limits::MarkdownMemory)
      fail("the text takes more than {} bytes to format", limits::MarkdownMemory);
    auto *header = new (memory.allocate(sizeof(Header) + bytes)) Header{bytes};
    return std::memset(header + 1, 0, bytes);
  }

  void *grow(void *old, size_t bytes) {
    void *grown = take(bytes);
    if (old)
      std::memcpy(grown, old, std::min(bytes, (static_cast<Header *>(old) - 1)->bytes));
    return grown;
  }

  static inline Arena *current = nullptr;
  std::pmr::monotonic_buffer_resource memory;
  size_t taken = 0;
  std::chrono::steady_clock::time_point deadline =
      std::chrono::steady_clock::now() + limits::MarkdownTime;
};

/// The library would drop a tag, where a reader should see it, and an image would be fetched.
void showAsText(cmark_node *document, cmark_mem *memory) {
  std::vector<cmark_node *> nodes;
  cmark_iter *walk = cmark_iter_new(document);
  while (cmark_iter_next(walk) != CMARK_EVENT_DONE)
    if (cmark_iter_get_event_type(walk) == CMARK_EVENT_ENTER)
      nodes.push_back(cmark_iter_get_node(walk));
  for (cmark_node *node : nodes) {
    const cmark_node_type type = cmark_node_get_type(node);
    if (type == CMARK_NODE_HTML_BLOCK || type == CMARK_NODE_HTML_INLINE) {
      cmark_node *text = cmark_node_new_with_mem(
          type == CMARK_NODE_HTML_BLOCK ? CMARK_NODE_CODE_BLOCK : CMARK_NODE_TEXT, memory);
      cmark_node_set_literal(text, cmark_node_get_literal(node));
      cmark_node_replace(node, text);
    } else if (type == CMARK_NODE_IMAGE) {
      cmark_node *link = cmark_node_new_with_mem(CMARK_NODE_LINK, memory);
      cmark_node_set_url(link, cmark_node_get_url(node));
      if (!cmark_node_first_child(node)) {
        cmark_node *label = cmark_node_new_with_mem(CMARK_NODE_TEXT, memory);
        cmark_node_set_literal(label, cmark_node_get_url(node));
        cmark_node_append_child(link, label);
      }
      while (cmark_node *child = cmark_node_first_child(node))
        cmark_node_append_child(link, child);
      cmark_node_replace(node, link);
    }
  }
}

} // namespace

std::string markdownAsHtml(std::string_view markdown) {
  // A parser keeps its extensions' special characters in a table that all parsers share.
  static std::mutex library;
  const std::lock_guard lock(library);
  cmark_gfm_core_extensions_ensure_registered();

  Arena arena;
  cmark_parser *parser = cmark_parser_new_with_mem(Options, &arena.calls);
  for (const char *name : {"table", "strikethrough", "autolink", "tasklist"})
    cmark_parser_attach_syntax_extension(parser, cmark_find_syntax_extension(name));
  for (size_t at = 0; at < markdown.size(); at += FedBytes) {
    cmark_parser_feed(parser, &markdown[at], std::min(FedBytes, markdown.size() - at));
    arena.checkTime(); // An empty line allocates nothing.
  }
  cmark_node *document = cmark_parser_finish(parser);
  showAsText(document, &arena.calls);
  return cmark_render_html_with_mem(document, Options, cmark_parser_get_syntax_extensions(parser),
                                    &arena.calls);
}

} // namespace mlxcel::server
