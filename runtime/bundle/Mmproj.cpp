#include "runtime/bundle/Mmproj.h"

#include "catalog/Towers.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/hub/HubCache.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"

namespace mlxcel {

Path findMmproj(const Path &gguf) {
  if (gguf.extension() != ".gguf")
    return {};
  if (const std::optional<Snapshot> snapshot = Snapshot::around(gguf))
    if (const std::string name = chooseMmproj(snapshot->listedFiles(), gguf); !name.empty())
      return snapshot->root / name;
  std::set<std::string> beside;
  std::error_code unreadable;
  for (const auto &file : std::filesystem::directory_iterator(gguf.parent_path(), unreadable))
    beside.insert(file.path().filename());
  const std::string name = chooseMmproj(beside, gguf);
  return name.empty() ? Path() : gguf.parent_path() / name;
}

void checkNamedMmproj(const Path &mmproj, const Checkpoint &model) {
  if (mmproj.empty())
    return;
  if (!takesMmproj(model))
    fail("--mmproj does not apply to {}: it is for a vision model's GGUF", model.path().string());
  if (std::error_code missing; !exists(mmproj, missing))
    fail("--mmproj: there is no file {}", mmproj.string());
}

std::unique_ptr<Checkpoint> openMmproj(const Path &mmproj, const Checkpoint &model) {
  if (const std::optional<Snapshot> snapshot = Snapshot::around(mmproj))
    snapshot->complete(mmproj);
  auto opened = std::make_unique<Checkpoint>(mmproj);
  checkMmproj(model, *opened);
  note("reading images with {}", mmproj.filename().string());
  return opened;
}

void completeImageSettings(const Checkpoint &model) {
  for (const std::string_view name : ImageSettingsFiles)
    if (const std::optional<Snapshot> snapshot = Snapshot::around(model.path() / name))
      snapshot->complete(model.path() / name);
}

Vision visionOf(const Checkpoint &model, const Path &mmproj) {
  const bool hasTower =
      model.isGguf() ? !mmproj.empty() && takesMmproj(model) : towerOf(model).has_value();
  return hasTower ? Vision::Embeddings : Vision::None;
}

} // namespace mlxcel
