#pragma once

#include "runtime/support/File.h"

#include <string_view>

namespace mlxcel {

class Checkpoint;

/// Goes up whenever the same checkpoint would give other bytes, so that cached copies are not used.
constexpr int QuantizerVersion = 1;

/// Fails unless `mode` is "q8" or "q4" and the checkpoint holds floats.
void checkQuantizable(const Checkpoint &checkpoint, std::string_view mode);

/// What to open of a folder that `quantizeCheckpoint` wrote.
Path quantizedPath(const Checkpoint &original, const Path &outputFolder);

/// Writes a quantised copy, in the same container and under the same tensor names, and returns its
/// path. The folder must be new, and appears whole or not at all.
Path quantizeCheckpoint(const Checkpoint &checkpoint, std::string_view mode,
                        const Path &outputFolder);

} // namespace mlxcel
