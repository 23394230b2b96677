#include "tools/run/LineReader.h"

#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/TextEncoding.h"
#include "tools/run/PromptFlags.h"
#include "tools/run/SignalHandler.h"

#include <histedit.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstdlib>
#include <cstring>

namespace mlxcel {
namespace {

constexpr int HistoryLines = 1000;

const char *prompt = "";
bool isLineDropped = false;

/// libedit neither edits nor restores a terminal unless it can also write to one.
bool canEdit() { return isatty(STDERR_FILENO); }

/// Makes Ctrl-C a key of the editor. As a signal it is lost unless it finds the editor in `read`.
void bindCtrlC(EditLine *editor) {
  const auto dropLine = [](EditLine *, int) -> unsigned char {
    isLineDropped = true;
    return CC_EOF;
  };
  // "-intr" keeps it off when libedit adopts the terminal's own control characters.
  el_set(editor, EL_SETTY, "-d", "intr=", "-intr", nullptr);
  el_set(editor, EL_ADDFN, "drop-line", "Drop the line", +dropLine);
  el_set(editor, EL_BIND, "^C", "drop-line", nullptr);
  el_set(editor, EL_BIND, "-a", "^C", "drop-line", nullptr); // vi's command mode.
}

/// Asked to, a terminal puts marks round what is pasted, so that its line ends send nothing.
constexpr const char *MarkPastes = "\033[?2004h", *LeavePastes = "\033[?2004l";

bool marksPastes() { return canEdit() && environmentText("TERM") != "dumb"; }

unsigned char insertPaste(EditLine *editor, int) {
  constexpr std::wstring_view End = L"\033[201~";
  std::wstring pasted;
  const auto endsLine = [](wchar_t letter) { return letter == L'\r' || letter == L'\n'; };
  for (wchar_t letter = 0, last = 0; !pasted.ends_with(End); last = letter) {
    if (el_wgetc(editor, &letter) < 1)
      return CC_ERROR;
    // The two halves of a CRLF, which the terminal's settings may have swapped, end one line.
    if (endsLine(letter) && endsLine(last) && letter != last)
      letter = 0;
    else
      pasted += endsLine(letter) ? L'\n' : letter;
  }
  pasted.resize(pasted.size() - End.size());
  el_winsertstr(editor, pasted.c_str());
  return CC_REFRESH;
}

/// Waits for standard input, and appends what has come. False at its end.
bool readMore(std::string &bytes) {
  char block[1 << 16];
  ssize_t count = 0;
  while ((count = ::read(STDIN_FILENO, block, sizeof block)) < 0)
    if (errno != EINTR)
      fail("cannot read standard input: {}", std::strerror(errno));
  bytes.append(block, count);
  return count > 0;
}

} // namespace

LineReader::LineReader() {
  if (!isatty(STDIN_FILENO))
    return;
  // libedit drops every character that the locale lacks.
  if (!std::setlocale(LC_CTYPE, "") || MB_CUR_MAX == 1)
    std::setlocale(LC_CTYPE, "C.UTF-8");
  editor = el_init("mlxcel", stdin, stderr, stderr);
  lines = history_init();
  if (!editor || !lines)
    fail("cannot set up line editing");
  HistEvent event;
  history(lines, &event, H_SETSIZE, HistoryLines);
  el_set(editor, EL_HIST, history, lines);
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_SIGNAL, 1);
  el_set(editor, EL_PROMPT, +[](EditLine *) { return prompt; });
  el_source(editor, nullptr);
  if (canEdit())
    bindCtrlC(editor);
  if (marksPastes()) {
    el_set(editor, EL_ADDFN, "insert-paste", "Insert what is pasted", insertPaste);
    el_set(editor, EL_BIND, "\033[200~", "insert-paste", nullptr);
    std::fputs(MarkPastes, stderr);
  }
}

LineReader::~LineReader() {
  if (!editor)
    return;
  if (marksPastes())
    std::fputs(LeavePastes, stderr);
  el_end(editor);
  history_end(lines);
}

/// A line at a time, so that a program can converse through pipes. UTF-16 and UTF-32 cannot be cut
/// into lines before they are decoded, so they are read to their end.
std::optional<std::string> LineReader::readPiped() {
  const bool isFirst = ++pipedLines == 1;
  while ((piped.find('\n') == piped.npos || (isFirst && isWideText(piped))) && readMore(piped)) {
  }
  if (isFirst)
    piped = decodeText(std::move(piped), "standard input");
  if (piped.empty())
    return std::nullopt;
  const std::string line = piped.substr(0, piped.find('\n'));
  piped.erase(0, line.size() + 1);
  return requireUtf8(line + '\n', "standard input", pipedLines);
}

/// With its newline, unless the input ended or was interrupted.
std::optional<std::string> LineReader::readOne() {
  if (!editor)
    return readPiped();
  const SignalHandler onInterrupt(SIGINT, [](int) {}, true);
  // libedit would do this after the prompt, and the terminal would swallow a Ctrl-C or -D between.
  if (canEdit())
    el_set(editor, EL_PREP_TERM, 1);
  int count = 0;
  errno = 0;
  isLineDropped = false;
  if (const char *line = el_gets(editor, &count))
    return line;
  const bool wasInterrupted = isLineDropped || (count < 0 && errno == EINTR);
  std::fputc('\n', stderr);
  return wasInterrupted ? std::optional<std::string>("") : std::nullopt;
}

std::optional<std::string> LineReader::read() {
  std::string text;
  for (prompt = "> ";; prompt = ". ") {
    std::optional<std::string> line = readOne();
    if (!line && !text.empty())
      return text;
    if (!line || line->empty())
      return line;
    line->erase(line->find_last_not_of("\r\n") + 1);
    if (HistEvent event; editor && !line->empty())
      history(lines, &event, H_ENTER, line->c_str());
    text += *line;
    if (!line->ends_with('\\'))
      return text;
    text.back() = '\n';
  }
}

} // namespace mlxcel
