#include "runtime/support/Error.h"
#include "runtime/text/jinja/ExpressionParser.h"
#include "runtime/text/jinja/Limits.h"

#include <algorithm>

namespace mlxcel::text::jinja {
namespace {

class StatementParser : ExpressionParser {
public:
  explicit StatementParser(std::string_view source) : ExpressionParser(lex(source)) {}

  /// Stops after the `{%` of a tag that is one of `ends`. With none, reads the whole template.
  Node parseBlock(std::initializer_list<std::string_view> ends) {
    Nesting nesting(depth);
    Node block = make(Node::Block, "");
    while (peek().kind != Token::End) {
      const Token &token = next();
      if (token.kind == Token::Text) {
        adopt(block, make(Node::Output, "", literal(Value::string(token.text))));
        continue;
      }
      if (token.kind == Token::StatementBegin &&
          std::ranges::any_of(ends, [&](std::string_view end) { return sees(end); }))
        return block;
      Node statement = token.kind == Token::OutputBegin ? make(Node::Output, "", parseTuple())
                                                        : parseStatement();
      statement.line = token.line;
      adopt(block, std::move(statement));
      closeTag();
    }
    if (ends.size())
      unexpected(fmt::format("'{}'", *std::rbegin(ends)));
    return block;
  }

private:
  void closeTag() { expect(Token::TagEnd, "the end of the tag"); }

  Node parseBody(std::initializer_list<std::string_view> ends) {
    accept(":");
    closeTag();
    return parseBlock(ends);
  }

  Node parseCapture(std::string_view end) {
    Node capture = make(Node::Capture, "", parseBody({end}));
    expect(end);
    return capture;
  }

  Node parseStatement() {
    if (accept("if"))
      return parseIf();
    if (accept("for"))
      return parseFor();
    if (accept("set"))
      return parseSet();
    if (accept("macro"))
      return parseMacro();
    if (accept("filter"))
      return make(Node::Output, "", parseFilteredCapture(parseFilter(literal({})), "endfilter"));
    if (accept("generation")) // It marks the assistant's text, for training.
      return make(Node::Output, "", parseCapture("endgeneration"));
    if (accept("break"))
      return make(Node::Break, "");
    if (accept("continue"))
      return make(Node::Continue, "");
    unexpected("a statement");
  }

  Node parseIf() {
    Node branches = make(Node::If, "");
    do {
      adopt(branches, parseTuple());
      adopt(branches, parseBody({"elif", "else", "endif"}));
    } while (accept("elif"));
    if (accept("else")) {
      adopt(branches, literal(Value::boolean(true)));
      adopt(branches, parseBody({"endif"}));
    }
    expect("endif");
    return branches;
  }

  Node parseFor() {
    Node loop = make(Node::For, "", parseTuple(&ExpressionParser::parsePostfix));
    expect("in");
    adopt(loop, parseTuple(&ExpressionParser::parseOr));
    adopt(loop, accept("if") ? parseExpression() : literal(Value::boolean(true)));
    adopt(loop, parseBody({"else", "endfor"}));
    adopt(loop, accept("else") ? parseBody({"endfor"}) : make(Node::Block, ""));
    expect("endfor");
    return loop;
  }

  Node parseSet() {
    Node set = make(Node::Set, "", parseTuple(&ExpressionParser::parsePostfix));
    adopt(set, accept("=") ? parseTuple() : parseFilteredCapture(literal({}), "endset"));
    return set;
  }

  /// The filters are written first, around a stand-in that the body then replaces.
  Node parseFilteredCapture(Node filters, std::string_view end) {
    while (accept("|"))
      filters = parseFilter(std::move(filters));
    Node capture = parseCapture(end);
    Node *input = &filters;
    for (; input->kind == Node::Filter; input = input->children.data())
      checkDepth(input->height += capture.height);
    *input = std::move(capture);
    return filters;
  }

  Node parseMacro() {
    Node macro = make(Node::Macro, expect(Token::Name, "the macro's name"));
    expect("(");
    while (!accept(")")) {
      std::string name = expect(Token::Name, "a parameter");
      adopt(macro, make(Node::Keyword, name, accept("=") ? parseExpression() : literal({})));
      if (!sees(")"))
        expect(",");
    }
    adopt(macro, parseCapture("endmacro"));
    return macro;
  }
};

} // namespace

Node parse(std::string_view source) {
  if (source.size() > MaxSourceBytes)
    fail("it is longer than {} bytes", MaxSourceBytes);
  return StatementParser(source).parseBlock({});
}

} // namespace mlxcel::text::jinja
