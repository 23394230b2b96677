#pragma once

namespace mlxcel {

struct BuildStamp {
  const char *version, *type;
  const char *commit; // Empty outside a git checkout.
};

/// Defined by tools/cmake/StampBuild.cmake.
extern const BuildStamp ThisBuild;

} // namespace mlxcel
