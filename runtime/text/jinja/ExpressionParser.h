#pragma once

#include "runtime/text/jinja/Lexer.h"
#include "runtime/text/jinja/Syntax.h"

namespace mlxcel::text::jinja {

/// A cursor over tokens that reads expressions, with Jinja's precedence.
class ExpressionParser {
protected:
  explicit ExpressionParser(std::vector<Token> tokens) : tokens(std::move(tokens)) {}

  const Token &peek(size_t ahead = 0) const;
  const Token &next();
  /// Whether the token is this name or symbol.
  bool sees(std::string_view text, size_t ahead = 0) const;
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string expect(Token::Kind kind, std::string_view what);
  [[noreturn]] void unexpected(std::string_view wanted) const;

  Node literal(Value value) const { return {Node::Literal, peek().line, std::move(value), {}}; }
  static void adopt(Node &parent, Node child);
  template <typename... Children>
  Node make(Node::Kind kind, std::string_view name, Children... children) const {
    Node node{kind, peek().line, name.empty() ? Value() : Value::string(name), {}};
    (adopt(node, std::move(children)), ...);
    return node;
  }

  /// One expression, or several with commas between them.
  Node parseTuple(Node (ExpressionParser::*parseItem)() = &ExpressionParser::parseExpression);
  /// After the `|`.
  Node parseFilter(Node input);

  int depth = 0;

public:
  Node parseExpression();
  Node parseOr(); // No conditional, so that `for` can have its own `if`.
  Node parsePostfix();

private:
  Node parseAnd();
  Node parseNot();
  Node parseComparison();
  Node parseArithmetic(size_t level);
  Node parseSigned();
  Node parseFiltered();
  Node parseTest(Node input);
  Node parsePrimary();
  Node parseNumber();
  Node parseSubscript(Node object);
  Node parseArguments(Node call);
  void parseSequence(std::string_view close, const std::function<void()> &parseItem);

  std::vector<Token> tokens;
  size_t position = 0;
};

} // namespace mlxcel::text::jinja
