#pragma once

#include <functional>
#include <memory>
#include <string_view>

struct pcre2_real_code_8;

namespace mlxcel::text {

/// A regular expression as tokenizer.json writes them, compiled to machine code.
class Pattern {
public:
  static Pattern regex(std::string_view source);
  static Pattern literal(std::string_view text);

  /// Visits the matches that are not empty, from left to right. `text` must be valid UTF-8.
  void forEachMatch(std::string_view text,
                    const std::function<void(size_t begin, size_t end)> &visit) const;

private:
  Pattern(std::string_view source, unsigned options);

  std::shared_ptr<pcre2_real_code_8> code;
};

} // namespace mlxcel::text
