// Compiled modules on disk. A binary is named by the digest of its bytes, so that any number of
// processes may store it at once, and a damaged one is always noticed.
#pragma once

#include "runtime/support/File.h"

#include <optional>
#include <span>

namespace mlxcel {

/// Their folder's name, in the cache and in a bundle.
constexpr const char *BinariesFolder = "kernels";

/// `extension` is ".so" or ".cubin".
Path storeBinary(const Path &folder, std::string_view bytes, std::string_view extension);

/// The first whole copy in these folders.
std::optional<Path> findBinary(std::string_view name, std::span<const Path> folders);

bool isDigest(std::string_view text);
/// Whether `storeBinary` could have given this name.
bool isBinaryName(std::string_view name);

} // namespace mlxcel
