#include "tools/compile/Subject.h"

#include "runtime/bundle/Mmproj.h"
#include "runtime/bundle/ObtainPlan.h"
#include "runtime/engine/drafting/DraftChoice.h"
#include "runtime/support/Log.h"

namespace mlxcel {
namespace {

namespace fs = std::filesystem;

Subject subjectFromDump(const Path &file) {
  Subject subject{.bundle = {.isFromIr = true}, .plain = CompilerInput(file)};
  ModelSource &model = subject.bundle.model;
  const auto checkpoints = subject.plain->checkpoints();
  model.name = file.stem();
  model.settings.source = model.checkpoint = checkpoints[ModelCheckpoint]->path();
  if (checkpoints.size() > DrafterCheckpoint)
    model.settings.run["draft_model"] = {checkpoints[DrafterCheckpoint]->path()};
  return subject;
}

/// Its checkpoint would not do, since the IR may have been edited.
Subject subjectFromCarriedIr(const Bundle &bundle) {
  if (bundle.irFiles.empty())
    fail("{} was compiled from IR by a release that kept no copy of it: compile the .mlir file",
         bundle.folder.string());
  const Path file = bundle.folder / Path(bundle.irFiles.front()).filename();
  return {.bundle = bundle, .plain = CompilerInput(file, bundle.model.checkpoint)};
}

void chooseVision(Subject &subject, const Settings &settings) {
  ModelSource &model = subject.bundle.model;
  const Checkpoint checkpoint(model.checkpoint);
  checkNamedMmproj(settings.path("mmproj"), checkpoint);
  const Path mmproj = settings.has("mmproj") ? settings.path("mmproj") : model.mmproj;
  subject.vision = visionOf(checkpoint, mmproj);
  model.settings.images |= settings.isOn("images");
  if (!model.settings.images)
    return;
  if (subject.vision == Vision::None)
    fail("--images does not apply to {}: no vision tower that can be read was found", model.name);
  const Path tower =
      checkpoint.isGguf() ? openMmproj(mmproj, checkpoint)->path() : checkpoint.path();
  subject.tower.emplace(std::vector<std::string>{tower}, "", Vision::Tower);
}

Subject subjectFromModel(Settings &settings) {
  const std::string name = settings.text("model");
  Subject subject{.bundle = {.model = locateModel(name, {.quantize = settings.text("quantize")})}};
  ModelSource &model = subject.bundle.model;
  RunSettings &run = model.settings.run;
  if (settings.has("draft_kind"))
    run["draft_kind"] = {settings.text("draft_kind")};
  if (const Path drafter = settings.path("draft_model"); !drafter.empty())
    run["draft_model"] = {fs::exists(drafter) ? fs::absolute(drafter) : drafter};
  if (settings.has("mmproj"))
    run["mmproj"] = {fs::absolute(settings.path("mmproj"))};
  if (run.contains("api_key"))
    note("note: the bundle will hold the api_key of {}", name);
  settings.addDefaults(run, name);

  std::vector<std::string> paths = {model.checkpoint};
  chooseVision(subject, settings);
  subject.plain.emplace(paths, "", subject.vision);
  const engine::DraftChoice draft =
      engine::chooseDrafter(*subject.plain->checkpoints().front(),
                            {settings.text("draft_kind"), settings.text("draft_model")});
  if (!draft.network.empty()) {
    if (draft.checkpoint)
      paths.push_back(draft.checkpoint->path());
    // A bundle that holds the model's weights holds the drafter's too, wherever they came from.
    if (draft.checkpoint && !model.settings.quantize.empty())
      run["draft_model"] = {draft.checkpoint->path()};
    subject.drafter = draft.network;
    subject.withDrafter.emplace(paths, draft.network, subject.vision);
  }
  return subject;
}

} // namespace

Subject chooseSubject(Settings &settings) {
  const Path given = settings.path("model");
  const Bundle earlier = isBundle(given) ? readBundle(given) : Bundle();
  if (given.extension() != ".mlir" && !earlier.isFromIr)
    return subjectFromModel(settings);
  if (settings.has("quantize") || settings.has("draft_kind") || settings.has("draft_model"))
    throw UsageError("the weights' formats and the drafter are part of the IR, so --quantize, "
                     "--draft-kind and --draft-model do not apply to it");
  if (settings.isOn("images") || settings.has("mmproj"))
    throw UsageError("--images and --mmproj apply to a checkpoint, and not to IR");
  return earlier.isFromIr ? subjectFromCarriedIr(earlier) : subjectFromDump(given);
}

} // namespace mlxcel
