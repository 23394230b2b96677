// How a checkpoint shows that it holds one of the drafters of models/drafters/.
#pragma once

#include <string>
#include <string_view>

namespace mlxcel {

class Checkpoint;

/// A multi-token prediction head inside a model's own checkpoint.
enum class MtpHead {
  None,
  Absent, // The config declares one, but the files lack all or part of it.
  Present,
};

MtpHead findMtpHead(const Checkpoint &checkpoint);

/// "mtp", "dflash" or "eagle3" for a checkpoint that is only a drafter. Empty for an ordinary
/// model. Fails for a drafter that says it is of a kind that is not read.
std::string drafterKindOf(const Checkpoint &checkpoint);

/// Whether a file's path in its repository, less the extension, marks it as a drafter.
bool isNamedAsDrafter(std::string_view stem);

} // namespace mlxcel
