// The formats that a cache's type may name.
#pragma once

#include "llvm/ADT/StringSwitch.h"

namespace mlxcel::dec {

/// The bits of one stored value. 0 for any other name.
inline int cacheBits(llvm::StringRef format) {
  return llvm::StringSwitch<int>(format).Case("f16", 16).Case("q8_0", 8).Case("q4_0", 4).Default(0);
}

} // namespace mlxcel::dec
