#pragma once

#include <optional>
#include <string>

struct editline;
struct history;

namespace mlxcel {

/// Lines of standard input, with editing and history on a terminal. The history is not saved.
class LineReader {
public:
  LineReader();
  ~LineReader();
  LineReader(const LineReader &) = delete;
  LineReader &operator=(const LineReader &) = delete;

  bool isInteractive() const { return editor != nullptr; }

  /// None at the end of input, and empty after Ctrl-C. A backslash at its end continues a line.
  std::optional<std::string> read();

private:
  std::optional<std::string> readOne();
  std::optional<std::string> readPiped();

  editline *editor = nullptr;
  struct history *lines = nullptr;
  std::string piped; // What has come after the last line that was given out.
  int pipedLines = 0;
};

} // namespace mlxcel
