#include "runtime/text/MarkedText.h"

#include <algorithm>

namespace mlxcel::text {

MarkedText::MarkedText(std::string text, bool fromRequest) : text(std::move(text)) {
  if (fromRequest)
    mark(0, size());
}

std::vector<MarkedText::Span>::const_iterator MarkedText::firstSpanAfter(size_t position) const {
  return std::partition_point(spans.begin(), spans.end(),
                              [&](const Span &span) { return span.end <= position; });
}

bool MarkedText::touchesRequest(size_t begin, size_t end) const {
  auto span = firstSpanAfter(begin);
  return span != spans.end() && span->begin < end;
}

void MarkedText::mark(size_t begin, size_t end) {
  if (begin == end)
    return;
  if (!spans.empty() && spans.back().end == begin)
    spans.back().end = end;
  else
    spans.push_back({begin, end});
}

void MarkedText::append(std::string_view more, bool fromRequest) {
  if (fromRequest)
    mark(size(), size() + more.size());
  text += more;
}

void MarkedText::append(const MarkedText &other, size_t begin, size_t end) {
  end = std::min(end, other.size());
  if (begin >= end)
    return;
  for (auto span = other.firstSpanAfter(begin); span != other.spans.end() && span->begin < end;
       ++span)
    mark(size() + std::max(span->begin, begin) - begin, size() + std::min(span->end, end) - begin);
  text.append(other.text, begin, end - begin);
}

MarkedText MarkedText::slice(size_t begin, size_t end) const {
  MarkedText result;
  result.append(*this, begin, end);
  return result;
}

} // namespace mlxcel::text
