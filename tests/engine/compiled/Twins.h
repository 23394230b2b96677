#pragma once

#include "runtime/checkpoint/Checkpoint.h"
#include "tests/reference/Synthetic.h"

namespace mlxcel::engine {

inline std::string folderOf(const std::string &twin) {
  return reference::loadTwin(twin).checkpoint.writeFolder()->path();
}

} // namespace mlxcel::engine
