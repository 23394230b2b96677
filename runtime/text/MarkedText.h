#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mlxcel::text {

/// Text that remembers which of its bytes came from a request, so that they can never become
/// control tokens.
class MarkedText {
public:
  struct Span {
    size_t begin, end;
  };

  MarkedText() = default;
  explicit MarkedText(std::string text, bool fromRequest = false);

  const std::string &str() const { return text; }
  size_t size() const { return text.size(); }
  bool empty() const { return text.empty(); }
  /// In order, and never adjacent.
  const std::vector<Span> &requestSpans() const { return spans; }
  bool touchesRequest(size_t begin, size_t end) const;

  void append(std::string_view more, bool fromRequest = false);
  void append(const MarkedText &other, size_t begin = 0, size_t end = std::string::npos);
  MarkedText slice(size_t begin, size_t end = std::string::npos) const;

private:
  std::vector<Span>::const_iterator firstSpanAfter(size_t position) const;
  void mark(size_t begin, size_t end);

  std::string text;
  std::vector<Span> spans;
};

} // namespace mlxcel::text
