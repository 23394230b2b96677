// What `--quantize` keeps in the cache:
//   quantized/MODE-SOURCE/        the copy. SOURCE is a digest of the checkpoint's path, so IR
//   dumps
//                                 that name the copy outlive a change of the weights
//   quantized/MODE-SOURCE/.seal   which version of the checkpoint it was made from, and a digest of
//                                 its own bytes. The seal's time is the copy's last use
//   quantized/MODE-SOURCE.lock    held while it is made
#pragma once

#include "runtime/support/File.h"

namespace mlxcel {

/// The path of a checkpoint's quantised copy, which is made unless a current and whole one is
/// there. Making one removes the least recently used copies beyond
/// `MLXCEL_CACHE_LIMIT`.
Path quantizedCopy(const Path &checkpoint, const std::string &mode);

} // namespace mlxcel
