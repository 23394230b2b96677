// The Jinja of chat templates, as transformers sets it up.
#pragma once

#include "runtime/support/Error.h"
#include "runtime/text/jinja/Syntax.h"

namespace mlxcel::text::jinja {

/// The template called `raise_exception`.
class Refusal : public Error {
public:
  using Error::Error;
};

class Template {
public:
  explicit Template(std::string_view source) : root(parse(source)) {}

  MarkedText render(const Dict &variables, size_t steps) const;

private:
  Node root;
};

} // namespace mlxcel::text::jinja
