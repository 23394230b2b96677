// What a container lets this process use, which may be far less than the machine shows.
// `root` holds proc/ and sys/.
#pragma once

#include "runtime/support/File.h"

#include <cstdint>
#include <optional>

namespace mlxcel {

/// How many cores the tightest quota pays for. Nothing when there is none.
std::optional<double> cgroupCores(const Path &root = "/");

/// As much of `wanted` as the tightest limit leaves. The page cache counts as free.
uint64_t withinCgroupMemory(uint64_t wanted, const Path &root = "/");

/// Word `index` of a file. Nothing when the file is missing or the word is no number, as in "max".
std::optional<double> numberIn(const Path &path, int index = 0);

} // namespace mlxcel
