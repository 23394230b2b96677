#include "runtime/hub/Downloaded.h"

#include "catalog/Architectures.h"
#include "runtime/hub/CacheLayout.h"
#include "runtime/hub/HubReference.h"
#include "runtime/support/Error.h"
#include "runtime/support/Json.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>

namespace mlxcel {
namespace {

namespace fs = std::filesystem;

/// Files and links, at any depth. None if the folder is absent.
std::vector<Path> filesUnder(const Path &folder) {
  std::vector<Path> files;
  std::error_code absent;
  for (const auto &entry : fs::recursive_directory_iterator(
           folder, fs::directory_options::skip_permission_denied, absent))
    if (entry.is_symlink() || entry.is_regular_file())
      files.push_back(entry.path());
  return files;
}

/// A link counts as its blob, and a blob once.
uint64_t bytesOf(const std::vector<Path> &files) {
  std::set<Path> blobs;
  std::error_code dangling;
  for (const Path &file : files)
    blobs.insert(fs::canonical(file, dangling));
  uint64_t bytes = 0;
  for (const Path &blob : blobs)
    bytes += blob.empty() ? 0 : bytesUnder(blob);
  return bytes;
}

DownloadedModel wholeOf(const std::string &repository) {
  const Path folder = repositoryFolder(repository);
  return {repository, bytesOf(filesUnder(folder)), folder};
}

bool isOfKnownArchitecture(const Path &config) try {
  return familyIndex(architectureOf(readJsonFile(config))).has_value();
} catch (const Error &) {
  return false;
}

std::vector<DownloadedModel> modelsOf(const std::string &repository) {
  const Path folder = repositoryFolder(repository), snapshots = folder / "snapshots";
  std::set<std::string> names;
  std::multimap<std::string, Path> links; // By their name in a snapshot.
  std::error_code unreadable;
  bool isKnown = fs::exists(folder / ListingsFolder, unreadable);
  for (const Path &file : filesUnder(snapshots)) {
    const Path snapshot = snapshots / *file.lexically_relative(snapshots).begin();
    const std::string name = file.lexically_relative(snapshot);
    names.insert(name);
    links.emplace(name, file);
    isKnown = isKnown || (name == "config.json" && isOfKnownArchitecture(file));
  }

  std::vector<DownloadedModel> models;
  for (const GgufModel &gguf : ggufModels(names)) {
    DownloadedModel &model = models.emplace_back(
        DownloadedModel{.name = repository + ':' + gguf.selector, .repository = folder});
    for (const auto &[name, link] : links)
      if (std::ranges::count(gguf.shards, name))
        model.shards.push_back(link);
    model.bytes = bytesOf(model.shards);
  }
  if (isKnown && !holdsOnlyGguf(names)) {
    DownloadedModel whole = wholeOf(repository);
    for (const DownloadedModel &gguf : models)
      whole.bytes -= std::min(whole.bytes, gguf.bytes);
    models.push_back(std::move(whole));
  }
  return models;
}

std::string_view repositoryOf(const DownloadedModel &model) {
  return std::string_view(model.name).substr(0, model.name.find(':'));
}

} // namespace

std::vector<DownloadedModel> downloadedModels() {
  std::vector<DownloadedModel> models;
  std::error_code absent;
  for (const auto &folder : fs::directory_iterator(hubCacheFolder(), absent))
    if (const std::optional<std::string> repository = repositoryIn(folder.path()))
      std::ranges::move(modelsOf(*repository), std::back_inserter(models));
  std::ranges::sort(models, {}, [](const DownloadedModel &model) { return lowerCase(model.name); });
  return models;
}

std::optional<DownloadedModel> findDownloaded(std::string_view part) {
  const std::string wanted = lowerCase(part);
  std::vector<DownloadedModel> found;
  for (DownloadedModel &model : downloadedModels())
    if (!wanted.empty() && lowerCase(model.name).find(wanted) != std::string::npos)
      found.push_back(std::move(model));
  // "SmolLM2-135M" is a model's whole name, and a part of its sibling's.
  const auto isWhole = [&](const DownloadedModel &model) {
    return ('/' + lowerCase(model.name)).ends_with('/' + wanted);
  };
  if (std::ranges::any_of(found, isWhole))
    std::erase_if(found, std::not_fn(isWhole));
  if (found.size() < 2)
    return found.empty() ? std::nullopt : std::optional(found.front());
  std::string names;
  for (const DownloadedModel &model : found)
    names += "\n  " + model.name;
  fail("'{}' is part of several downloaded models' names:{}", printable(part), names);
}

std::optional<DownloadedModel> findToRemove(std::string_view part) {
  for (const DownloadedModel &model : downloadedModels())
    if (lowerCase(repositoryOf(model)) == lowerCase(part))
      return wholeOf(std::string(repositoryOf(model)));
  return findDownloaded(part);
}

uint64_t removeDownloaded(const DownloadedModel &model) try {
  const uint64_t before = bytesOf(filesUnder(model.repository));
  std::set<Path> blobs;
  for (const Path &link : model.shards) {
    blobs.insert(fs::weakly_canonical(link));
    fs::remove(link);
  }
  for (const Path &link : filesUnder(model.repository / "snapshots"))
    blobs.erase(fs::weakly_canonical(link));
  for (const Path &blob : blobs)
    if (blob.parent_path() == fs::weakly_canonical(model.repository / "blobs"))
      fs::remove(blob);

  const auto isWeights = [](const Path &file) { return file.extension() == ".safetensors"; };
  const bool isEmptied =
      std::ranges::none_of(modelsOf(std::string(repositoryOf(model))),
                           [](const DownloadedModel &left) { return !left.shards.empty(); }) &&
      std::ranges::none_of(filesUnder(model.repository / "snapshots"), isWeights);
  if (model.shards.empty() || isEmptied)
    fs::remove_all(model.repository);
  return before - bytesOf(filesUnder(model.repository));
} catch (const fs::filesystem_error &error) {
  fail("cannot remove {}: {}", error.path1().string(), error.code().message());
}

} // namespace mlxcel
