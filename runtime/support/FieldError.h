#pragma once

#include "runtime/support/Error.h"

#include <string>

namespace mlxcel {

/// A fault in one field of a request. A caller that knows the field by another name can say so.
class FieldError : public Error {
public:
  FieldError(std::string field, std::string problem)
      : Error(fmt::format("'{}' {}", field, problem)), field(std::move(field)),
        problem(std::move(problem)) {}

  std::string field, problem;
};

} // namespace mlxcel
