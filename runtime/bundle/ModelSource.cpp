#include "runtime/bundle/ModelSource.h"

#include "runtime/bundle/Mmproj.h"
#include "runtime/bundle/QuantizedCopies.h"
#include "runtime/checkpoint/Gguf.h"
#include "runtime/hub/Downloaded.h"
#include "runtime/hub/HubCache.h"
#include "runtime/hub/OllamaStore.h"
#include "runtime/settings/CheckpointDefaults.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"

#include <set>

namespace mlxcel {
namespace {

namespace fs = std::filesystem;

bool isThere(const Path &path) {
  std::error_code error;
  const bool there = fs::exists(path, error);
  if (error && error != std::errc::filename_too_long)
    fail("cannot read {}: {}", path.string(), error.message());
  return there;
}

std::set<std::string> filesIn(const Path &folder) {
  std::set<std::string> files;
  std::error_code error;
  for (const auto &file : fs::directory_iterator(folder, error))
    files.insert(file.path().filename());
  if (error)
    fail("cannot read {}: {}", folder.string(), error.message());
  return files;
}

/// People also name a file inside the checkpoint's folder, or the folder around a GGUF.
Path findCheckpoint(Path path, const ResolveOptions &options) {
  const bool tokenizerOnly = options.tokenizerOnly;
  const Drafters drafters = options.isDrafter ? Drafters::Counted : Drafters::PassedOver;
  if (!fs::is_directory(path)) {
    if (path.extension() != ".safetensors" && path.extension() != ".json")
      return GgufFile::firstShard(fs::canonical(fs::absolute(path).parent_path()) /
                                  path.filename());
    path = fs::absolute(path).parent_path();
  }
  path = fs::canonical(path);
  const std::set<std::string> files = filesIn(path);
  if (holdsOnlyGguf(files) && !(tokenizerOnly && files.contains("tokenizer.json")))
    return path / chooseGguf(files, soleGguf(files, drafters), path.native(), drafters).front();
  if (!tokenizerOnly && !files.contains("config.json"))
    fail("{} is not a checkpoint: it has no config.json and no GGUF", path.string());
  return path;
}

std::string fileSafe(std::string name) {
  for (char &letter : name)
    if (static_cast<unsigned char>(letter) < ' ' || letter == '/')
      letter = '_';
  name.erase(0, name.find_first_not_of(".-"));
  return name.empty() ? "model" : name;
}

std::string nameOf(const Path &checkpoint) {
  if (const std::optional<ShardName> shard = ShardName::parse(checkpoint.filename().native()))
    return shard->stem;
  return checkpoint.extension() == ".gguf" ? checkpoint.stem() : checkpoint.filename();
}

/// What is no path and no other kind of name may be a part of a downloaded model's.
std::string wholeName(std::string_view model) {
  const bool isPart =
      !isOllamaName(model) && !HubReference::parse(model) && !model.ends_with(".gguf");
  const std::optional<DownloadedModel> found = isPart ? findDownloaded(model) : std::nullopt;
  if (found)
    note("using {}", found->name);
  return found ? found->name : std::string(model);
}

} // namespace

ModelSource resolveModel(std::string_view model, const ResolveOptions &options) {
  if (trimSpace(model).empty())
    fail("the model's name is empty");
  ModelSource source;
  Path path = expandHome(model);
  if (isThere(path / "model.toml") && !isThere(path / "config.json"))
    path /= "model.toml";
  bool local = isThere(path);
  if (local && lowerCase(path.extension().native()) == ".toml") {
    source.settings = readModelFile(path);
    path = source.settings.source;
    local = path.is_absolute() && isThere(path);
  } else {
    source.settings.source = local ? fs::absolute(path).native() : wholeName(model);
    source.settings.revision = options.revision;
  }

  if (local) {
    source.checkpoint = findCheckpoint(path, options);
    source.name = nameOf(source.checkpoint);
  } else if (isOllamaName(source.settings.source)) {
    const OllamaModel found = findOllamaModel(source.settings.source);
    source.checkpoint = found.weights;
    source.name = found.name;
    source.mmproj = found.projector;
    if (!found.parameters.empty())
      source.settings.run.merge(ollamaDefaults(found.parameters));
  } else if (std::optional<HubReference> reference = HubReference::parse(source.settings.source)) {
    if (!source.settings.revision.empty())
      reference->revision = source.settings.revision;
    source.checkpoint = fetchFromHub(*reference, options.tokenizerOnly ? Wanted::Tokenizer
                                                 : options.isDrafter   ? Wanted::Drafter
                                                                       : Wanted::Model);
    source.name = nameOf(fs::is_directory(source.checkpoint) ? Path(reference->repository)
                                                             : source.checkpoint);
  } else {
    fail("{}: no such file or folder, no downloaded model, and not a hub id of the form owner/name",
         source.settings.source);
  }
  source.name = fileSafe(source.name);
  if (source.mmproj.empty())
    source.mmproj = findMmproj(source.checkpoint);

  if (!options.quantize.empty())
    source.settings.quantize = lowerCase(options.quantize);
  if (!source.settings.quantize.empty() && !options.tokenizerOnly)
    source.checkpoint = quantizedCopy(source.checkpoint, source.settings.quantize);
  return source;
}

} // namespace mlxcel
