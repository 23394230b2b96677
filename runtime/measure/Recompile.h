// A plan keeps neither IR nor source, so the compiler builds what a model ran again to show them.
#pragma once

#include "runtime/engine/Model.h"
#include "runtime/support/Json.h"

namespace mlxcel {

/// Writes `figures` into the IR, each beside the kernel that it names.
void dumpAnnotatedIr(engine::Model &model, const std::map<std::string, std::string> &figures,
                     const Path &folder);

/// As driver/Description.h has it.
Json describeKernels(engine::Model &model);

} // namespace mlxcel
