#include "runtime/text/jinja/Lexer.h"

#include "runtime/support/Error.h"
#include "runtime/support/Text.h"
#include "runtime/text/Strings.h"
#include "runtime/text/Utf8.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace mlxcel::text::jinja {
namespace {

constexpr size_t NotFound = std::string_view::npos;

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isNamePart(char c) { return c == '_' || std::isalnum(static_cast<unsigned char>(c)); }

/// The length of `{% word %}` up to its closing delimiter, or 0 if the text starts otherwise.
size_t matchBareTag(std::string_view text, std::string_view word) {
  std::string_view rest = text;
  if (!consume(rest, "{%-") && !consume(rest, "{%+") && !consume(rest, "{%"))
    return 0;
  rest = trimLeft(rest);
  if (!consume(rest, word))
    return 0;
  rest = trimLeft(rest);
  return rest.starts_with("%}") || rest.starts_with("-%}") ? text.size() - rest.size() : 0;
}

class Lexer {
public:
  explicit Lexer(std::string_view source) : source(source), rest(source) {}

  std::vector<Token> run() {
    while (!rest.empty()) {
      size_t tag = rest.find('{');
      while (tag != NotFound && rest.substr(tag + 1, 1).find_first_of("{%#") == NotFound)
        tag = rest.find('{', tag + 1);
      readText(std::min(tag, rest.size()));
      if (rest.starts_with("{#"))
        skipComment();
      else if (size_t size = matchBareTag(rest, "raw"))
        readRaw(size);
      else if (!rest.empty())
        readTag();
    }
    add(Token::End, "the end");
    return std::move(tokens);
  }

private:
  void add(Token::Kind kind, std::string_view text) {
    tokens.push_back({kind, std::string(text), line});
  }

  std::string_view take(size_t size) {
    std::string_view taken = rest.substr(0, size);
    line += static_cast<int>(std::ranges::count(taken, '\n'));
    rest.remove_prefix(taken.size());
    return taken;
  }

  void skipSpace() { take(rest.size() - trimLeft(rest).size()); }

  /// The text before a tag loses the white space that the tag asks to strip.
  void readText(size_t size) {
    bool atLineStart = rest.data() == source.data() || rest.data()[-1] == '\n';
    std::string_view text = take(size);
    char sign = rest.size() > 2 ? rest[2] : 0;
    if (sign == '-') {
      text = trimRight(text);
    } else if (sign != '+' && !rest.empty() && !rest.starts_with("{{")) {
      size_t lastLine = text.rfind('\n') + 1;
      if ((lastLine || atLineStart) && trimLeft(text.substr(lastLine)).empty())
        text = text.substr(0, lastLine);
    }
    if (!text.empty())
      add(Token::Text, text);
  }

  /// Takes a closing delimiter, and the white space that it strips.
  bool takeTagEnd(std::string_view delimiter) {
    bool hasSign = rest.starts_with('-') || (rest.starts_with('+') && delimiter != "}}");
    if (!rest.substr(hasSign).starts_with(delimiter))
      return false;
    char sign = take(2 + hasSign)[0];
    if (sign == '-')
      skipSpace();
    else if (sign != '+' && delimiter != "}}" && rest.starts_with('\n'))
      take(1);
    return true;
  }

  void skipComment() {
    size_t end = rest.find("#}", 2);
    if (end == NotFound)
      fail("line {}: a comment is not closed", line);
    take(end - (end > 2 && (rest[end - 1] == '-' || rest[end - 1] == '+')));
    takeTagEnd("#}");
  }

  void readRaw(size_t tagSize) {
    take(tagSize);
    if (!consume(rest, "%}")) // Unlike other tags, this one keeps the newline after it.
      takeTagEnd("%}");
    size_t end = rest.find("{%");
    while (end != NotFound && !matchBareTag(rest.substr(end), "endraw"))
      end = rest.find("{%", end + 1);
    if (end == NotFound)
      fail("line {}: 'raw' is not closed", line);
    readText(end);
    take(matchBareTag(rest, "endraw"));
    takeTagEnd("%}");
  }

  void readTag() {
    bool isOutput = rest[1] == '{';
    add(isOutput ? Token::OutputBegin : Token::StatementBegin, take(2));
    take(rest.starts_with('-') || rest.starts_with('+'));
    std::string_view delimiter = isOutput ? "}}" : "%}";
    int firstLine = line, braces = 0;
    for (skipSpace(); braces > 0 || !takeTagEnd(delimiter); skipSpace()) {
      if (rest.empty())
        fail("line {}: a tag is not closed", firstLine);
      braces += (rest[0] == '{') - (rest[0] == '}');
      readToken();
    }
    add(Token::TagEnd, delimiter);
  }

  size_t skipWhile(size_t at, bool (*holds)(char)) const {
    return std::find_if_not(rest.begin() + at, rest.end(), holds) - rest.begin();
  }

  void readToken() {
    if (isDigit(rest[0]))
      return readNumber();
    if (isNamePart(rest[0]))
      return add(Token::Name, take(skipWhile(0, isNamePart)));
    if (rest[0] == '"' || rest[0] == '\'')
      return readString();
    for (std::string_view pair : {"//", "**", "==", "!=", "<=", ">="})
      if (rest.starts_with(pair))
        return add(Token::Symbol, take(2));
    add(Token::Symbol, take(readUtf8(rest).size));
  }

  void readNumber() {
    auto digitsAfter = [&](size_t at, std::string_view prefix) {
      size_t first = at + prefix.size();
      bool found =
          rest.substr(at).starts_with(prefix) && first < rest.size() && isDigit(rest[first]);
      return found ? skipWhile(first, isDigit) : at;
    };
    size_t end = skipWhile(0, isDigit);
    if (tokens.back().text != ".") // `a.0.1` is two indices.
      for (std::string_view prefix : {".", "e", "e-", "e+", "E", "E-", "E+"})
        end = digitsAfter(end, prefix);
    add(Token::Number, take(end));
  }

  void readString() {
    int firstLine = line;
    char quote = take(1)[0];
    std::string text;
    while (!rest.starts_with(quote)) {
      if (rest.size() < 2)
        fail("line {}: a string is not closed", firstLine);
      if (consume(rest, "\\"))
        readEscape(text);
      else
        text += take(1);
    }
    take(1);
    add(Token::String, text);
  }

  void readEscape(std::string &text) {
    char letter = take(1)[0];
    size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (size_t at = std::string_view("ntrabfv0\\'\"").find(letter); at != NotFound) {
      text += "\n\t\r\a\b\f\v\0\\'\""[at];
    } else if (digits) {
      std::string_view hex = take(digits);
      uint32_t code = UINT32_MAX;
      if (std::from_chars(hex.data(), hex.data() + hex.size(), code, 16).ptr !=
              hex.data() + hex.size() ||
          code > 0x10FFFF)
        fail("line {}: a string has a bad escape", line);
      appendUtf8(text, code);
    } else if (letter != '\n') {
      text += {'\\', letter};
    }
  }

  std::string_view source, rest;
  int line = 1;
  std::vector<Token> tokens;
};

} // namespace

std::vector<Token> lex(std::string_view source) {
  std::string text = replaceAll(replaceAll(source, "\r\n", "\n"), "\r", "\n");
  if (text.ends_with('\n'))
    text.pop_back();
  return Lexer(text).run();
}

} // namespace mlxcel::text::jinja
