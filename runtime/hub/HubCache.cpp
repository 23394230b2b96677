#include "runtime/hub/HubCache.h"

#include "catalog/Architectures.h"
#include "runtime/checkpoint/Gguf.h"
#include "runtime/checkpoint/Safetensors.h"
#include "runtime/checkpoint/schemes/Scheme.h"
#include "runtime/hub/CacheLayout.h"
#include "runtime/hub/HubClient.h"
#include "runtime/support/Environment.h"
#include "runtime/support/OutputFile.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <sstream>

namespace mlxcel {
namespace {

namespace fs = std::filesystem;

/// A GGUF's header is mostly its vocabulary. What lies beyond this is checked once it is all here.
constexpr uint64_t PreviewBytes = 24 << 20;

bool isThere(const Path &path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

class Fetcher {
public:
  Fetcher(const HubReference &reference, Wanted wanted)
      : reference(reference), wanted(wanted), folder(repositoryFolder(reference.repository)) {
    if (!isSafeRelativePath(reference.revision))
      fail("`{}` is not a revision", printable(reference.revision));
  }

  /// With `certain`, a snapshot that another client may have fetched in part does not count.
  std::optional<Path> cached(bool certain) const {
    try {
      std::string commit = reference.revision;
      if (!isCommit(commit))
        commit = trimSpace(readFile(ref()));
      if (!isCommit(commit))
        return std::nullopt;
      const bool listed = isThere(listingFile(commit));
      const Listing listing{commit, listed ? savedFiles(commit) : presentFiles(commit)};
      if (certain && !listed && !needsNoListing(listing))
        return std::nullopt;
      return gather(listing, [&](const std::string &name) {
        if (!isThere(snapshot(commit) / name))
          fail("{} is not cached", name);
      });
    } catch (const Error &) {
      return std::nullopt; // The hub has the last word on what is missing.
    }
  }

  Path download() const {
    HubClient client(reference.repository);
    const Listing listing = client.list(reference.revision);
    // `gather` does not ask for these, since a cached model runs without them.
    for (const std::string_view name : ImageSettingsFiles)
      if (wanted == Wanted::Model && !wantsGguf(listing) &&
          listing.files.contains(std::string(name)))
        fetchMissing(client, listing.commit, std::string(name));
    bool isChecked = false;
    Path checkpoint = gather(listing, [&](const std::string &name) {
      if (isThere(snapshot(listing.commit) / name))
        return;
      isChecked = isChecked || checkBefore(name, snapshot(listing.commit));
      // Saved first, so that an interrupted download is never taken for a whole one.
      saveFiles(listing);
      fetchFile(client, listing.commit, name);
    });
    saveFiles(listing);
    if (!isCommit(reference.revision))
      publishFile(ref(), listing.commit);
    return checkpoint;
  }

  void fetchMissing(HubClient &client, const std::string &commit, const std::string &name) const {
    if (!isThere(snapshot(commit) / name))
      fetchFile(client, commit, name);
  }

  std::set<std::string> listedFiles(const std::string &commit) const {
    return isThere(listingFile(commit)) ? savedFiles(commit) : std::set<std::string>();
  }

private:
  Path ref() const { return folder / "refs" / reference.revision; }
  Path snapshot(const std::string &commit) const { return folder / "snapshots" / commit; }
  Path listingFile(const std::string &commit) const { return folder / ListingsFolder / commit; }

  void saveFiles(const Listing &listing) const {
    std::string lines;
    for (const std::string &name : listing.files)
      lines += name + '\n';
    publishFile(listingFile(listing.commit), lines);
  }

  std::set<std::string> savedFiles(const std::string &commit) const {
    std::set<std::string> files;
    std::istringstream lines(readFile(listingFile(commit)));
    for (std::string name; std::getline(lines, name);)
      files.insert(name);
    return files;
  }

  std::set<std::string> presentFiles(const std::string &commit) const {
    std::set<std::string> files;
    std::error_code ignored;
    for (const auto &file : fs::recursive_directory_iterator(snapshot(commit), ignored))
      files.insert(file.path().lexically_relative(snapshot(commit)));
    return files;
  }

  bool wantsGguf(const Listing &listing) const {
    return !reference.selector.empty() || holdsOnlyGguf(listing.files);
  }

  std::vector<std::string> shardsOf(const Listing &listing) const {
    return chooseGguf(listing.files, reference.selector, reference.repository,
                      wanted == Wanted::Drafter ? Drafters::Counted : Drafters::PassedOver);
  }

  /// Whether these files are what the hub's whole list would lead to.
  bool needsNoListing(const Listing &present) const {
    if (wantsGguf(present))
      return isPlainChoice(shardsOf(present).front(), reference.selector);
    return std::ranges::all_of(std::array{"config.json", "tokenizer.json", "tokenizer_config.json"},
                               [&](const char *name) { return present.files.contains(name); });
  }

  void checkRunnable(const Json &config, const std::string &place) const {
    if (wanted == Wanted::Model)
      checkArchitecture(config, place);
  }

  void checkGguf(const Path &start, const std::string &name) const {
    const std::string place = fmt::format("{}:{}", reference.repository, printable(name));
    checkRunnable(GgufFile::preview(MappedFile(start), place), place);
  }

  /// By what is already there: config.json, or the first shard of a GGUF. False if neither is.
  bool checkBefore(const std::string &name, const Path &root) const {
    if (name.ends_with(".safetensors") && isThere(root / "config.json")) {
      const Json config = readJsonFile(root / "config.json");
      checkRunnable(config, reference.repository);
      readScheme(config, root, reference.repository);
      return true;
    }
    const Path first = GgufFile::firstShard(name);
    if (!name.ends_with(".gguf") || first == name)
      return false;
    checkGguf(root / first, first);
    return true;
  }

  /// In a file of its own, since `partial` may be another client's.
  void checkGgufHeader(HubClient &client, const RemoteFile &remote, const Path &partial) const {
    const Path start = Path(partial).replace_extension(".header");
    fs::remove(start);
    try {
      client.downloadStart(remote, start, PreviewBytes);
      checkGguf(start, remote.name);
    } catch (const Error &) {
      fs::remove(start);
      throw;
    }
    if (isThere(partial))
      fs::remove(start);
    else
      fs::rename(start, partial);
  }

  /// Calls `obtain` for each file that the model needs, and returns the checkpoint's path.
  Path gather(const Listing &listing,
              const std::function<void(const std::string &)> &obtain) const {
    Path root = snapshot(listing.commit);
    if (wantsGguf(listing)) {
      std::vector<std::string> shards = shardsOf(listing);
      if (wanted == Wanted::Tokenizer)
        shards.resize(1);
      std::ranges::for_each(shards, obtain);
      return root / shards.front();
    }
    std::vector<std::string> descriptions(std::begin(DescriptionFiles), std::end(DescriptionFiles));
    std::erase_if(descriptions,
                  [&](const std::string &name) { return !listing.files.contains(name); });
    if (descriptions.empty())
      fail("{} holds no config.json, tokenizer or GGUF", reference.repository);
    std::ranges::for_each(descriptions, obtain);
    if (wanted == Wanted::Tokenizer)
      return root;
    std::set<std::string> indexed;
    if (const std::string index(SafetensorsIndex); listing.files.contains(index)) {
      obtain(index);
      indexed = readShardIndex(root / index);
    }
    std::ranges::for_each(chooseShards(listing.files, indexed, reference.repository), obtain);
    return root;
  }

  void fetchFile(HubClient &client, const std::string &commit, const std::string &name) const {
    const RemoteFile remote = client.describe(commit, name);
    const Path blob = folder / "blobs" / remote.hash, link = snapshot(commit) / name;
    OutputFile lock(folder.parent_path() / ".locks" / folder.filename() / (remote.hash + ".lock"));
    lock.lock(fmt::format("Waiting for another download of {}", printable(name)));
    if (isThere(link))
      return;
    if (!isThere(blob) || fs::file_size(blob) != remote.size) {
      const Path partial = blob.native() + ".incomplete";
      if (wanted != Wanted::Tokenizer && name.ends_with(".gguf") && remote.size > PreviewBytes)
        checkGgufHeader(client, remote, partial);
      client.download(remote, partial);
      fs::rename(partial, blob);
    }
    fs::create_directories(link.parent_path());
    fs::remove(link);        // A link whose blob was deleted.
    std::error_code noLinks; // As on exFAT.
    fs::create_symlink(blob.lexically_relative(link.parent_path()), link, noLinks);
    if (noLinks)
      fs::rename(blob, link);
  }

  const HubReference &reference;
  Wanted wanted;
  Path folder;
};

} // namespace

std::optional<Snapshot> Snapshot::around(const Path &file) {
  for (Path root = file.parent_path(); root.has_relative_path(); root = root.parent_path())
    if (const auto repository = repositoryIn(root.parent_path().parent_path());
        repository && isCommit(root.filename().native()))
      return Snapshot{root, {.repository = *repository, .revision = root.filename()}};
  return {};
}

std::set<std::string> Snapshot::listedFiles() const {
  return Fetcher(reference, Wanted::Tokenizer).listedFiles(reference.revision);
}

void Snapshot::complete(const Path &file) const try {
  const std::string name = file.lexically_relative(root);
  if (isThere(file) || !listedFiles().contains(name))
    return;
  if (environmentFlag("HF_HUB_OFFLINE"))
    fail("{}:{} is not in the hub cache, and HF_HUB_OFFLINE is set", reference.repository, name);
  HubClient client(reference.repository);
  Fetcher(reference, Wanted::Tokenizer).fetchMissing(client, reference.revision, name);
} catch (const fs::filesystem_error &error) {
  fail("cannot write {}: {}", error.path1().string(), error.code().message());
}

Path pullFromHub(const HubReference &reference) try {
  if (environmentFlag("HF_HUB_OFFLINE"))
    return fetchFromHub(reference, Wanted::Model);
  return Fetcher(reference, Wanted::Model).download();
} catch (const fs::filesystem_error &error) {
  fail("cannot write {}: {}", error.path1().string(), error.code().message());
}

Path fetchFromHub(const HubReference &reference, Wanted wanted) {
  const Fetcher fetcher(reference, wanted);
  const bool offline = environmentFlag("HF_HUB_OFFLINE");
  if (const std::optional<Path> checkpoint = fetcher.cached(!offline))
    return *checkpoint;
  if (offline)
    fail("{}{}{} is not a path here, nor wholly in the hub cache, and HF_HUB_OFFLINE is set",
         reference.repository, reference.selector.empty() ? "" : ":", reference.selector);
  try {
    return fetcher.download();
  } catch (const HubUnreachable &) {
    if (const std::optional<Path> checkpoint = fetcher.cached(false))
      return *checkpoint;
    throw;
  } catch (const fs::filesystem_error &error) {
    fail("cannot write {}: {}", error.path1().string(), error.code().message());
  }
}

} // namespace mlxcel
