#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace mlxcel::text {

class Tokenizer;

/// Passes text on until the first stop string, holding back what may be the start of one.
class StopStrings {
public:
  explicit StopStrings(std::vector<std::string> stops);

  std::string push(std::string_view text);
  /// Stops if this is one of the strings: a control token gives no text, but may be named as one.
  void stopIfNamed(std::string_view token);
  /// What was held back, and turned out to be no stop string.
  std::string finish();
  /// Empty until one is found.
  const std::string &found() const { return match; }

private:
  std::vector<std::string> stops;
  std::string held, match;
};

/// Turns generated tokens into text as they come. Each result is valid UTF-8 and holds no part of a
/// stop string. Control tokens give no text, except those that `ReplyParser` reads.
class TextStream {
public:
  /// The tokenizer must outlive the stream.
  explicit TextStream(const Tokenizer &tokenizer, std::vector<std::string> stops = {});

  /// The text that this token makes final; often empty.
  std::string push(int32_t token);
  /// Call once, when the reply ends for any reason.
  std::string finish();
  bool stopped() const { return !stopString().empty(); }
  const std::string &stopString() const { return stops.found(); }

private:
  const Tokenizer *tokenizer;
  StopStrings stops;
  std::string partialCharacter;
};

} // namespace mlxcel::text
