// From a checkpoint's headers to the unfused IR of its family.
#pragma once

#include "ir/Module.h"

#include <span>
#include <string_view>

namespace mlxcel {

class Checkpoint;

/// `checkpoints` is the model's, then its drafter's if that has one of its own. `drafterKind` is
/// empty or one of `DraftKinds`, and adds the entries that runtime/plan/Drafting.h describes.
IrModule buildModel(std::span<const Checkpoint *const> checkpoints, std::string_view drafterKind,
                    bool readsImages = false);

/// The vision tower of a multimodal folder or of an mmproj file. See runtime/plan/Vision.h.
IrModule buildTower(const Checkpoint &checkpoint);

} // namespace mlxcel
