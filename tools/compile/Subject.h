#pragma once

#include "driver/Compilation.h"
#include "runtime/bundle/Bundle.h"
#include "tools/cli/Tool.h"

namespace mlxcel {

/// What to compile, and the bundle that it will become.
struct Subject {
  Bundle bundle;
  std::optional<CompilerInput> plain, withDrafter, tower;
  std::string drafter;
  Vision vision = Vision::None;
};

/// From the model or the IR that the command line names.
Subject chooseSubject(Settings &settings);

} // namespace mlxcel
