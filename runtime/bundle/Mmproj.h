// A GGUF's vision tower is a second file, with "mmproj" in its name.
#pragma once

#include "runtime/plan/Vision.h"
#include "runtime/support/File.h"

#include <memory>

namespace mlxcel {

class Checkpoint;

/// The one beside a GGUF, or that its repository on the hub has. That one may not be here yet.
/// Empty if there is none.
Path findMmproj(const Path &gguf);

/// For one that the user named, if any. An `Error` unless it exists and the model could take one.
void checkNamedMmproj(const Path &mmproj, const Checkpoint &model);

/// Downloads it if need be. An `Error` unless it suits the model.
std::unique_ptr<Checkpoint> openMmproj(const Path &mmproj, const Checkpoint &model);

/// Downloads a folder's `ImageSettingsFiles`, if it was cached without them.
void completeImageSettings(const Checkpoint &model);

/// `Vision::Embeddings` if the model has a tower, in itself or in `mmproj`.
Vision visionOf(const Checkpoint &model, const Path &mmproj);

} // namespace mlxcel
