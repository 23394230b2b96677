// How generated source spells a kernel's operands: as `Operand::AttnQkvOut`, and not as numbers.
#pragma once

#include "ir/Dec.h"

namespace mlxcel {

class OperandNames {
public:
  /// `rounded` is an operand that the kernel stores as bfloat16.
  explicit OperandNames(dec::KernelOp kernel, int rounded = -1);

  /// The declaration of `Operand`, with each one's type in a comment.
  const std::string &declaration() const { return declared; }
  /// "-1" for a missing one.
  std::string at(int index) const { return index < 0 ? "-1" : "Operand::" + names.at(index); }
  /// As it may start a variable's name.
  std::string variableFor(mlir::Value operand) const;

  /// As a pointer to `element`.
  std::string pointer(mlir::Value operand, const char *element) const;
  /// A column: of row `row`, unless it is the same for every row.
  std::string element(mlir::Value tensor, const std::string &column) const;

private:
  std::vector<std::string> names;
  std::string declared;
  int rounded;
};

/// The text on one line, with only the characters that are safe in a comment.
std::string asComment(llvm::StringRef text);

} // namespace mlxcel
