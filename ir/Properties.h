#pragma once

#include "ir/Dec.h"

namespace mlxcel::dec {

/// It becomes one of `Plan::properties`.
inline void setProperty(mlir::ModuleOp module, llvm::StringRef name, int64_t value) {
  mlir::NamedAttrList properties(module->getAttrOfType<mlir::DictionaryAttr>(PropertiesAttribute));
  properties.set(name, mlir::Builder(module).getI64IntegerAttr(value));
  module->setAttr(PropertiesAttribute, properties.getDictionary(module.getContext()));
}

} // namespace mlxcel::dec
