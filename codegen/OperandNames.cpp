#include "codegen/OperandNames.h"

#include "codegen/PrintScalar.h"
#include "ir/Hooks.h"
#include "ir/ValueNames.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"

#include <fmt/core.h>

using namespace mlir;
using namespace mlxcel::dec;

namespace mlxcel {

/// A name that starts with a capital is no keyword, and one with a small letter after it no macro.
static std::string enumeratorFor(StringRef name) {
  std::string camel = llvm::convertToCamelFromSnakeCase(name, /*capitalizeFirst=*/true);
  std::erase(camel, '_');
  return camel.size() > 1 && llvm::isLower(camel[1]) && camel != "Operand" ? camel : "The" + camel;
}

OperandNames::OperandNames(KernelOp kernel, int rounded) : rounded(rounded) {
  SmallVector<Type> types(kernel.getBody()->getArgumentTypes());
  for (const Type type : kernel.getBody()->back().getOperandTypes())
    if (!isState(type))
      types.push_back(type);

  for (auto [given, type] : llvm::zip(operandNames(kernel), types)) {
    std::string name = enumeratorFor(given);
    for (int number = 2; llvm::is_contained(names, name); ++number)
      name = enumeratorFor(given) + std::to_string(number);
    const bool isResult = names.size() >= kernel.getBody()->getNumArguments();
    std::string typeText;
    llvm::raw_string_ostream(typeText) << type;
    declared +=
        fmt::format("    {}, // {}{}\n", name, isResult ? "Written: " : "", asComment(typeText));
    names.push_back(name);
  }
  declared = fmt::format("struct Operand {{\n  enum {{\n{}  }};\n}};\n", declared);
}

std::string OperandNames::variableFor(Value operand) const {
  std::string name = names.at(operandIndex(operand));
  name.front() = llvm::toLower(name.front());
  return name;
}

std::string OperandNames::pointer(Value operand, const char *element) const {
  return fmt::format("operand<{}>(args, {})", element, at(operandIndex(operand)));
}

std::string OperandNames::element(Value tensor, const std::string &column) const {
  const std::string base =
      pointer(tensor, operandIndex(tensor) == rounded ? "prefill::Rounded"
                                                      : typeName(getElementTypeOrSelf(tensor)));
  return isVector(tensor.getType())
             ? fmt::format("{}[{}]", base, column)
             : fmt::format("({} + i64(row) * {})[{}]", base, widthOf(tensor), column);
}

std::string asComment(StringRef text) {
  std::string safe;
  for (const char letter : text)
    safe += llvm::isAlnum(letter) || StringRef(" _.,:;<>?!\"").contains(letter) ? letter : ' ';
  return safe;
}

} // namespace mlxcel
