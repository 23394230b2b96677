#pragma once

#include <cstdint>

namespace mlxcel {

/// The memory that the machine can give without swapping, the page cache included.
uint64_t availableMemory();

} // namespace mlxcel
