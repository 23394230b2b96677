#include "passes/Origin.h"

#include "mlir/IR/BuiltinAttributes.h"

using namespace mlir;

namespace mlxcel::dec {

Location withOpName(Location location, StringRef name) {
  return NameLoc::get(StringAttr::get(location.getContext(), name), location);
}

StringRef scopeOf(Location location) {
  auto op = dyn_cast<NameLoc>(location);
  auto scope = op ? dyn_cast<NameLoc>(op.getChildLoc()) : nullptr;
  return scope ? scope.getName().getValue() : "";
}

std::string originOf(Location location) {
  auto fused = dyn_cast<FusedLoc>(location);
  std::string text;
  StringRef scope;
  for (const Location part : fused ? fused.getLocations() : ArrayRef(location)) {
    auto op = dyn_cast<NameLoc>(part);
    if (!op)
      continue;
    if (scopeOf(part) != scope) {
      scope = scopeOf(part);
      text += (text.empty() ? "" : "; ") + scope.str() + ":";
    }
    text += (text.empty() ? "" : " ") + op.getName().str();
  }
  return text;
}

} // namespace mlxcel::dec
