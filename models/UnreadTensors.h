// A tensor that no op reads may be a part of the maths that its family's file does not know.
#pragma once

#include <set>
#include <string>

namespace mlxcel {
class Checkpoint;
} // namespace mlxcel

namespace mlxcel::models {

struct Source;

/// A layer that is read without its bias would give wrong results, and no sign of it.
void refuseUnaddedBiases(const Checkpoint &checkpoint, const std::set<std::string> &read);

/// Names the tensors that are neither in `read` nor known to play no part in decoding text.
void warnOfUnreadTensors(const Source &source, const std::set<std::string> &read);

} // namespace mlxcel::models
