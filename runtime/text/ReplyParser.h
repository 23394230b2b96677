#pragma once

#include "runtime/support/Json.h"
#include "runtime/text/ChannelReader.h"
#include "runtime/text/Reply.h"
#include "runtime/text/ReplyFormat.h"
#include "runtime/text/calls/ArgumentStream.h"
#include "runtime/text/calls/ToolCall.h"

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mlxcel::text {

/// Splits a reply into its parts as it streams. The sum of the results does not depend on how the
/// text was cut. A call is given once it is whole, and one that cannot be read stays text. Under a
/// grammar its arguments are given as they come.
class ReplyParser {
public:
  /// `request` gives the tools' schemas, which type the arguments.
  ReplyParser(const ReplyFormat &format, const Json &request);
  ReplyParser(const ReplyFormat &format, std::shared_ptr<const Json> tools);
  ReplyParser(const ReplyParser &) = delete;
  ReplyParser &operator=(const ReplyParser &) = delete;

  Reply push(std::string_view text);
  /// `wasCut` says that the model did not choose to end here.
  Reply finish(bool wasCut = false);

  bool isInThought() const { return channels ? channels->isInThought() : inThought; }

private:
  enum class State : uint8_t {
    Opening,  // Before the answer, which may start with a thought or be a call.
    Text,     // Of the thought or the answer, in which markers are sought.
    Verbatim, // All the rest is content.
    Label,    // After the marker that opens a thought.
    Gap,      // After the marker that closes it, under a grammar.
    Call,     // Held until it is whole.
    AfterCall,
    Head, // These three are the parts of a call under a grammar.
    Arguments,
    Tail,
  };
  enum class Match : uint8_t { No, Yes, Undecided };

  /// The thought or the answer, as far as it has been given.
  struct Part {
    std::string gap; // White space, which is dropped if only markup follows it.
    bool hasText = false;
    char last = '\n';
    int backticks = 0; // In a row.
    bool inFence = false;
    bool hasQuotedOpening = false;
  };

  void read();
  // Each returns whether it got further. If not, more text is needed.
  bool advance();
  bool readOpening();
  bool readText();
  bool readAnswerEnd();
  bool readLabel();
  bool readCall();
  bool readAfterCall();
  bool readHead();
  bool readArguments();
  bool readFixed(std::string_view expected, State next);
  bool readThoughtMarker(std::string_view marker);
  bool readCallStart();

  Match startsWith(std::string_view prefix, size_t from = 0) const;
  Match startsCallBody(size_t from) const;
  Part &part() { return inThought ? thought : answer; }
  /// Moves the first bytes of `pending` to the part under way.
  void give(size_t size);
  void dropMarker(size_t size);
  void holdCall();
  bool takeCalls(size_t bodyEnd, size_t end);
  void giveUpCall();

  ReplyFormat format;
  std::shared_ptr<const Json> tools;
  std::optional<ChannelReader> channels; // Does all the work, if the format has them.
  State state;
  std::string_view pending; // The unread end of `buffer`.
  std::string buffer;
  Reply news;
  bool atEnd = false, wasCut = false;

  Part thought, answer;
  bool inThought;
  bool inAnswerTags = false;
  bool skipsSpace; // White space after a marker belongs to the markup.

  size_t searched = 0; // Of `pending`, for the end of a call.
  int closingTags = 0; // Found so far in this call.
  /// Calls in a thought count only if the reply ends with them. They start `pending` until then.
  std::vector<ToolCall> thoughtCalls;
  size_t callStart = 0;

  std::unique_ptr<ArgumentStream> arguments;
  std::string tail;
};

} // namespace mlxcel::text
