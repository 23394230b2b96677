// A command line as data. Only Parse.cpp knows how it is parsed.
#pragma once

#include "runtime/settings/Settings.h"

namespace mlxcel {

inline Flags join(std::initializer_list<Flags> groups) {
  Flags all;
  for (const Flags &group : groups)
    all.insert(all.end(), group.begin(), group.end());
  return all;
}

} // namespace mlxcel
