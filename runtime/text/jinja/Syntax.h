#pragma once

#include "runtime/text/jinja/Value.h"

namespace mlxcel::text::jinja {

struct Node {
  /// Each comment lists the children.
  enum Kind : uint8_t {
    Literal,     // `value`
    Variable,    // `value` is its name, as for all that have one.
    List,        // items
    Tuple,       // items
    Dict,        // key, value, key, value...
    Item,        // object, key
    Slice,       // object, start, stop, step
    Not,         // operand
    And,         // left, right
    Or,          // left, right
    Operator,    // left, right
    Comparison,  // first operand, then a keyword for each other, named for its operator
    Conditional, // then, condition, otherwise
    Call,        // function, arguments
    Method,      // object, arguments
    Filter,      // input, arguments
    Test,        // input, arguments
    Keyword,     // value: a named argument, or a parameter and its default
    Capture,     // block: the text that it writes

    Block,  // statements
    Output, // expression
    If,     // condition, block, condition, block...
    For,    // target, sequence, condition, block, block for no items
    Set,    // target, value
    Macro,  // parameters, capture
    Break,
    Continue,
  };

  Kind kind;
  int line;
  Value value;
  std::vector<Node> children;
  int height = 1; // Bounded, as destroying a tree recurses.

  const std::string &name() const { return value.str(); }
};

/// A block of statements.
Node parse(std::string_view source);

} // namespace mlxcel::text::jinja
