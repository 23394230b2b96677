// Values as models write them: JSON, Python's literals, or Gemma's, with any of their quotes.
#pragma once

#include "runtime/text/calls/ValueSchema.h"

namespace mlxcel::text {

enum class Literals : uint8_t {
  Quoted, // Keys and strings have quotes.
  Gemma,  // They may go without, and arguments may be written as `(key=value)`.
};

/// Takes one value off the start of `text`, and gives it the types of `schema`. The result
/// `is_discarded` if the text is malformed, or can be read in more than one way.
Json readLiteral(std::string_view &text, const ValueSchema &schema,
                 Literals dialect = Literals::Quoted);

/// The value of an argument that is all of `text`, with no quotes to say whether it is a string.
/// What fits none of the schema's other types stays text.
Json typeText(std::string_view text, const ValueSchema &schema);

/// Letters, digits and the few signs that names of functions and arguments have.
bool isPlainName(std::string_view text);

} // namespace mlxcel::text
