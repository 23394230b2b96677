#include "runtime/text/jinja/Printing.h"

#include "runtime/support/Error.h"
#include "runtime/support/Text.h"
#include "runtime/text/Utf8.h"
#include "runtime/text/jinja/Limits.h"
#include "runtime/text/jinja/Operators.h"

#include <utf8proc.h>

#include <cmath>
#include <list>
#include <utility>

namespace mlxcel::text::jinja {
namespace {

using Kind = Value::Kind;

void write(MarkedText &out, std::string_view text) {
  Budget::spendBytes(text.size());
  checkTextSize(out.size() + text.size());
  out.append(text);
}

void write(MarkedText &out, const MarkedText &text) {
  Budget::spendBytes(text.size() + text.requestSpans().size() * sizeof(MarkedText::Span));
  checkTextSize(out.size() + text.size());
  out.append(text);
}

std::string formatReal(double value) {
  std::string text = fmt::format("{}", value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

bool isPrintable(char32_t code) {
  utf8proc_category_t category = utf8proc_category(code);
  return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

/// Appends the escape that both Python and JSON have for this character, if there is one.
bool appendCommonEscape(std::string &out, char32_t code, char quote) {
  size_t at = std::u32string_view(U"\n\r\t\\").find(code);
  if (at == std::u32string_view::npos && code != static_cast<char32_t>(quote))
    return false;
  out += '\\';
  out += at == std::u32string_view::npos ? quote : "nrt\\"[at];
  return true;
}

void writePythonString(MarkedText &out, const MarkedText &text) {
  auto has = [&](char quote) { return text.str().find(quote) != std::string::npos; };
  std::string_view quote = has('\'') && !has('"') ? "\"" : "'";
  write(out, quote);
  write(out, mapCharacters(text, [&](char32_t code, std::string &to) {
          uint32_t number = code;
          if (appendCommonEscape(to, code, quote[0]))
            return;
          if (isPrintable(code))
            appendUtf8(to, code);
          else if (code < 0x100)
            to += fmt::format("\\x{:02x}", number);
          else
            to += code < 0x10000 ? fmt::format("\\u{:04x}", number)
                                 : fmt::format("\\U{:08x}", number);
        }));
  write(out, quote);
}

class JsonWriter {
public:
  JsonWriter(MarkedText &out, const JsonStyle &style) : out(out), style(style) {}

  void writeValue(const Value &value, int depth) {
    if (value.isString()) {
      writeString(value.asText());
    } else if (value.isList()) {
      const List &items = value.asList();
      writeItems("[]", items.size(), depth, [&](size_t i) { writeValue(items[i], depth + 1); });
    } else if (value.isDict()) {
      writeMembers(value.asDict(), depth);
    } else {
      write(out, scalar(value));
    }
  }

private:
  static std::string scalar(const Value &value) {
    if (value.isNone())
      return "null";
    if (value.kind() == Kind::Bool)
      return value.isTrue() ? "true" : "false";
    if (!value.isNumber())
      fail("{} cannot be written as JSON", value.typeName());
    if (double real = value.asReal(); !std::isfinite(real))
      return std::isnan(real) ? "NaN" : real < 0 ? "-Infinity" : "Infinity";
    return toString(value).str();
  }

  void writeString(const MarkedText &text) {
    write(out, "\"");
    write(out, mapCharacters(text, [&](char32_t code, std::string &to) {
            uint32_t number = code;
            if (appendCommonEscape(to, code, '"'))
              return;
            if (code == '\b' || code == '\f')
              to += code == '\b' ? "\\b" : "\\f";
            else if (code >= 0x20 && (code < 0x7F || !style.ensureAscii))
              appendUtf8(to, code);
            else if (code < 0x10000)
              to += fmt::format("\\u{:04x}", number);
            else
              to += fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (number >> 10),
                                0xDC00 + (number & 0x3FF));
          }));
    write(out, "\"");
  }

  void writeMembers(const Dict &dict, int depth) {
    std::list<Dict::value_type> members(dict.begin(), dict.end());
    if (style.sortKeys)
      members.sort([](const auto &a, const auto &b) { return isLess(a.first, b.first); });
    writeItems("{}", members.size(), depth, [&, next = members.begin()](size_t) mutable {
      const auto &[key, value] = *next++;
      writeString(key.isString() ? key.asText() : MarkedText(scalar(key)));
      write(out, style.keySeparator);
      writeValue(value, depth + 1);
    });
  }

  void writeItems(std::string_view brackets, size_t count, int depth,
                  const std::function<void(size_t)> &writeItem) {
    write(out, brackets.substr(0, 1));
    for (size_t i = 0; i < count; ++i) {
      if (i)
        write(out, style.itemSeparator);
      startLine(depth + 1);
      writeItem(i);
    }
    if (count)
      startLine(depth);
    write(out, brackets.substr(1));
  }

  void startLine(int depth) {
    if (!style.indent)
      return;
    write(out, "\n");
    for (int i = 0; i < depth; ++i)
      write(out, *style.indent);
  }

  MarkedText &out;
  const JsonStyle &style;
};

} // namespace

void print(MarkedText &out, const Value &value) {
  if (value.isString())
    write(out, value.asText());
  else if (value.isDefined())
    printRepr(out, value);
}

Value toString(const Value &value) {
  if (value.isString())
    return value;
  MarkedText text;
  print(text, value);
  return Value::string(std::move(text));
}

void printRepr(MarkedText &out, const Value &value) {
  std::string_view separator;
  switch (value.kind()) {
  case Kind::None:
    return write(out, "None");
  case Kind::Bool:
    return write(out, value.isTrue() ? "True" : "False");
  case Kind::Integer:
    return write(out, std::to_string(value.asInteger()));
  case Kind::Float:
    return write(out, formatReal(value.asReal()));
  case Kind::String:
    return writePythonString(out, value.asText());
  case Kind::List:
  case Kind::Tuple:
    write(out, value.kind() == Kind::List ? "[" : "(");
    for (const Value &item : value.asList()) {
      write(out, std::exchange(separator, ", "));
      printRepr(out, item);
    }
    return write(out, value.kind() == Kind::List ? "]" : value.asList().size() == 1 ? ",)" : ")");
  case Kind::Dict:
    write(out, "{");
    for (const auto &[key, item] : value.asDict()) {
      write(out, std::exchange(separator, ", "));
      printRepr(out, key);
      write(out, ": ");
      printRepr(out, item);
    }
    return write(out, "}");
  default:
    return write(out, fmt::format("<{}>", value.typeName()));
  }
}

MarkedText toJson(const Value &value, const JsonStyle &style) {
  MarkedText out;
  JsonWriter(out, style).writeValue(value, 0);
  return out;
}

MarkedText mapCharacters(const MarkedText &text,
                         const std::function<void(char32_t, std::string &)> &rewrite) {
  Budget::spendBytes(4 * text.size());
  MarkedText result;
  auto add = [&, done = size_t(0)](size_t end, bool fromRequest) mutable {
    std::string rewritten;
    while (done < end) {
      Utf8Character next = readUtf8(std::string_view(text.str()).substr(done));
      rewrite(next.code, rewritten);
      checkTextSize(result.size() + rewritten.size());
      done += next.size;
    }
    result.append(rewritten, fromRequest);
  };
  for (MarkedText::Span span : text.requestSpans()) {
    add(span.begin, false);
    add(span.end, true);
  }
  add(text.size(), false);
  return result;
}

} // namespace mlxcel::text::jinja
