#include "runtime/text/jinja/ExpressionParser.h"

#include "runtime/support/Error.h"
#include "runtime/text/jinja/Limits.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace mlxcel::text::jinja {
namespace {

/// From the loosest to the tightest.
constexpr std::array<std::string_view, 4> ArithmeticLevels[] = {
    {"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}};

constexpr std::string_view Comparisons[] = {"==", "!=", "<", "<=", ">", ">=", "in"};

} // namespace

const Token &ExpressionParser::peek(size_t ahead) const {
  return tokens[std::min(position + ahead, tokens.size() - 1)];
}

const Token &ExpressionParser::next() {
  const Token &token = peek();
  ++position;
  return token;
}

bool ExpressionParser::sees(std::string_view text, size_t ahead) const {
  const Token &token = peek(ahead);
  return (token.kind == Token::Name || token.kind == Token::Symbol) && token.text == text;
}

bool ExpressionParser::accept(std::string_view text) {
  bool found = sees(text);
  position += found;
  return found;
}

void ExpressionParser::expect(std::string_view text) {
  if (!accept(text))
    unexpected(fmt::format("'{}'", text));
}

std::string ExpressionParser::expect(Token::Kind kind, std::string_view what) {
  if (peek().kind != kind)
    unexpected(what);
  return next().text;
}

void ExpressionParser::unexpected(std::string_view wanted) const {
  fail("line {}: expected {}, found '{:.40}'", peek().line, wanted, peek().text);
}

void ExpressionParser::adopt(Node &parent, Node child) {
  parent.height = std::max(parent.height, child.height + 1);
  checkDepth(parent.height);
  parent.children.push_back(std::move(child));
}

Node ExpressionParser::parseTuple(Node (ExpressionParser::*parseItem)()) {
  Node first = (this->*parseItem)();
  if (!sees(","))
    return first;
  Node tuple = make(Node::Tuple, "", std::move(first));
  while (accept(",") && !sees(")") && peek().kind != Token::TagEnd)
    adopt(tuple, (this->*parseItem)());
  return tuple;
}

Node ExpressionParser::parseExpression() {
  Nesting nesting(depth);
  Node result = parseOr();
  while (accept("if")) {
    Node condition = parseOr();
    Node otherwise = accept("else") ? parseExpression() : literal({});
    result =
        make(Node::Conditional, "", std::move(result), std::move(condition), std::move(otherwise));
  }
  return result;
}

Node ExpressionParser::parseOr() {
  Node result = parseAnd();
  while (accept("or"))
    result = make(Node::Or, "", std::move(result), parseAnd());
  return result;
}

Node ExpressionParser::parseAnd() {
  Node result = parseNot();
  while (accept("and"))
    result = make(Node::And, "", std::move(result), parseNot());
  return result;
}

Node ExpressionParser::parseNot() {
  Nesting nesting(depth);
  return accept("not") ? make(Node::Not, "", parseNot()) : parseComparison();
}

Node ExpressionParser::parseComparison() {
  auto acceptSymbol = [&]() -> std::string_view {
    if (sees("in", 1) && accept("not") && accept("in"))
      return "not in";
    auto found = std::ranges::find_if(Comparisons, [&](auto symbol) { return accept(symbol); });
    return found == std::end(Comparisons) ? "" : *found;
  };
  Node first = parseArithmetic(0);
  std::string_view symbol = acceptSymbol();
  if (symbol.empty())
    return first;
  Node chain = make(Node::Comparison, "", std::move(first));
  for (; !symbol.empty(); symbol = acceptSymbol())
    adopt(chain, make(Node::Keyword, symbol, parseArithmetic(0)));
  return chain;
}

Node ExpressionParser::parseArithmetic(size_t level) {
  if (level == std::size(ArithmeticLevels))
    return parseFiltered();
  Node result = parseArithmetic(level + 1);
  while (std::ranges::any_of(ArithmeticLevels[level], [&](auto symbol) { return sees(symbol); })) {
    std::string_view symbol = next().text;
    result = make(Node::Operator, symbol, std::move(result), parseArithmetic(level + 1));
  }
  return result;
}

Node ExpressionParser::parseSigned() {
  Nesting nesting(depth);
  if (!sees("-") && !sees("+"))
    return parsePostfix();
  std::string_view symbol = next().text;
  return make(Node::Operator, symbol, literal(Value::integer(0)), parseSigned());
}

Node ExpressionParser::parseFiltered() {
  Node result = parseSigned();
  while (sees("|") || sees("is"))
    result = next().text == "|" ? parseFilter(std::move(result)) : parseTest(std::move(result));
  return result;
}

Node ExpressionParser::parseFilter(Node input) {
  Node filter = make(Node::Filter, expect(Token::Name, "a filter"), std::move(input));
  return accept("(") ? parseArguments(std::move(filter)) : std::move(filter);
}

Node ExpressionParser::parseTest(Node input) {
  bool isNegated = accept("not");
  Node test = make(Node::Test, expect(Token::Name, "a test"), std::move(input));
  Token::Kind kind = peek().kind;
  bool isKeyword = sees("else") || sees("or") || sees("and") || sees("if") || sees("is");
  if (accept("("))
    test = parseArguments(std::move(test));
  else if ((kind == Token::Name && !isKeyword) || kind == Token::Number || kind == Token::String ||
           sees("[") || sees("{"))
    adopt(test, parsePostfix());
  return isNegated ? make(Node::Not, "", std::move(test)) : std::move(test);
}

Node ExpressionParser::parsePostfix() {
  Node result = parsePrimary();
  while (true) {
    if (accept("[")) {
      result = parseSubscript(std::move(result));
    } else if (accept("(")) {
      result = parseArguments(make(Node::Call, "", std::move(result)));
    } else if (!accept(".")) {
      return result;
    } else if (peek().kind == Token::Number) {
      result = make(Node::Item, "", std::move(result), parseNumber());
    } else {
      std::string name = expect(Token::Name, "an attribute");
      result = accept("(") ? parseArguments(make(Node::Method, name, std::move(result)))
                           : make(Node::Item, "", std::move(result), literal(Value::string(name)));
    }
  }
}

Node ExpressionParser::parseSubscript(Node object) {
  auto parseBound = [&] { return sees(":") || sees("]") ? literal({}) : parseExpression(); };
  Node result = make(Node::Item, "", std::move(object), parseBound());
  if (accept(":")) {
    result.kind = Node::Slice;
    adopt(result, parseBound());
    adopt(result, accept(":") ? parseBound() : literal({}));
  }
  expect("]");
  return result;
}

void ExpressionParser::parseSequence(std::string_view close,
                                     const std::function<void()> &parseItem) {
  while (!accept(close)) {
    parseItem();
    if (!accept(","))
      return expect(close);
  }
}

Node ExpressionParser::parseArguments(Node call) {
  parseSequence(")", [&] {
    if (peek().kind != Token::Name || !sees("=", 1))
      return adopt(call, parseExpression());
    std::string_view name = next().text;
    expect("=");
    adopt(call, make(Node::Keyword, name, parseExpression()));
  });
  return call;
}

Node ExpressionParser::parseNumber() {
  const std::string &text = next().text;
  const char *end = text.data() + text.size();
  int64_t integer = 0;
  if (auto [last, error] = std::from_chars(text.data(), end, integer);
      last == end && error == std::errc())
    return literal(Value::integer(integer));
  double real = 0;
  std::from_chars(text.data(), end, real);
  return literal(Value::real(real));
}

Node ExpressionParser::parsePrimary() {
  if (peek().kind == Token::Number)
    return parseNumber();
  if (peek().kind == Token::String) {
    std::string text;
    while (peek().kind == Token::String)
      text += next().text;
    return literal(Value::string(text));
  }
  if (accept("(")) {
    Node inner = sees(")") ? make(Node::Tuple, "") : parseTuple();
    expect(")");
    return inner;
  }
  if (accept("[")) {
    Node list = make(Node::List, "");
    parseSequence("]", [&] { adopt(list, parseExpression()); });
    return list;
  }
  if (accept("{")) {
    Node dict = make(Node::Dict, "");
    parseSequence("}", [&] {
      adopt(dict, parseExpression());
      expect(":");
      adopt(dict, parseExpression());
    });
    return dict;
  }
  std::string name = expect(Token::Name, "an expression");
  if (name == "true" || name == "True" || name == "false" || name == "False")
    return literal(Value::boolean(name.size() == 4));
  return name == "none" || name == "None" ? literal(Value::none()) : make(Node::Variable, name);
}

} // namespace mlxcel::text::jinja
