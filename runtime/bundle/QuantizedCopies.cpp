#include "runtime/bundle/QuantizedCopies.h"

#include "runtime/bundle/CompileCache.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/hub/HubReference.h"
#include "runtime/quantize/Quantize.h"
#include "runtime/settings/Option.h"
#include "runtime/support/Digest.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"
#include "runtime/support/MappedFile.h"
#include "runtime/support/OutputFile.h"
#include "runtime/support/Parallel.h"
#include "runtime/support/Process.h"
#include "runtime/support/Text.h"

#include <map>
#include <set>

namespace mlxcel {
namespace {

namespace fs = std::filesystem;

constexpr const char *SealFile = ".seal";
constexpr const char *LimitVariable = "MLXCEL_CACHE_LIMIT", *DefaultLimit = "100G";

uint64_t cacheLimit() {
  const std::string text = environmentText(LimitVariable);
  const std::optional<uint64_t> bytes = parseSize(text.empty() ? DefaultLimit : text);
  if (!bytes)
    fail("{}: expected a size such as {}, found '{}'", LimitVariable, DefaultLimit,
         printable(text));
  return *bytes;
}

/// Changes when a file that the copy is made from does, or the quantiser. It reads no weights.
std::string versionOf(const Checkpoint &checkpoint) {
  std::string versions;
  for (const Path &file : checkpoint.weightFiles())
    versions += fileVersion(file);
  const auto add = [&](std::string_view name) {
    versions += fileVersion(checkpoint.path() / name);
  };
  if (!checkpoint.isGguf()) {
    std::ranges::for_each(DescriptionFiles, add);
    std::ranges::for_each(ImageSettingsFiles, add);
  }
  return digest({checkpoint.fingerprint(), versions, std::to_string(QuantizerVersion)});
}

std::string digestOfFile(const Path &path) {
  constexpr size_t PieceBytes = 8 << 20;
  const MappedFile file(path);
  std::vector<std::string> pieces((file.size() + PieceBytes - 1) / PieceBytes);
  parallelFor(pieces.size(), [&](size_t index) {
    const std::string_view bytes = file.text().substr(index * PieceBytes, PieceBytes);
    pieces[index] = digest({bytes});
    MappedFile::release(file.data() + index * PieceBytes, bytes.size());
  });
  return digest({path.filename().native(), join(pieces, "")});
}

std::string sealOf(const Path &folder, const std::string &version) {
  std::string files;
  for (const Path &path : std::set<Path>(fs::recursive_directory_iterator(folder), {}))
    if (path.filename() != SealFile && !fs::is_directory(path))
      files += digestOfFile(path);
  return version + digest({files});
}

bool isMadeFrom(const Path &folder, const std::string &version) {
  return fs::exists(folder / SealFile) && readFile(folder / SealFile).starts_with(version);
}

bool isUsable(const Path &folder, const std::string &version) {
  return isMadeFrom(folder, version) && readFile(folder / SealFile) == sealOf(folder, version);
}

/// Leaves room for `newest`, which takes `bytes`. A process that has a removed copy open keeps its
/// weights. Copies of 0.1.0 have no seal and stay, since nothing would make them again for its
/// dumps.
void trimToLimit(const Path &newest, uint64_t bytes, uint64_t limit) {
  std::multimap<fs::file_time_type, Path, std::greater<>> byLastUse;
  for (const Path &entry : cacheEntries(newest.parent_path())) {
    std::error_code unsealed;
    if (const auto time = fs::last_write_time(entry / SealFile, unsealed);
        !unsealed && entry != newest)
      byLastUse.emplace(time, entry);
  }
  for (const auto &[time, folder] : byLastUse) {
    bytes += bytesUnder(folder);
    if (std::error_code ignored; bytes > limit) {
      note("removing {} to keep the cache within {} ({})", folder.string(), humanBytes(limit),
           LimitVariable);
      fs::remove_all(folder, ignored);
    }
  }
}

void makeCopy(const Checkpoint &original, const std::string &mode, const Path &folder,
              const std::string &version) {
  const uint64_t limit = cacheLimit();
  OutputFile lock(folder.native() + ".lock");
  lock.lock("Waiting for another process that is quantising this checkpoint");
  if (isUsable(folder, version))
    return;
  if (isMadeFrom(folder, version))
    note("warning: quantising again, as the cached copy {} is damaged", folder.string());
  fs::remove_all(folder);

  // The disk may need the room already. No copy is less than an eighth of its source.
  uint64_t sourceBytes = 0;
  for (const TensorInfo &tensor : original.tensors())
    sourceBytes += tensor.bytes;
  trimToLimit(folder, sourceBytes / 8, limit);
  quantizeCheckpoint(original, mode, folder);
  if (const Path file = original.touchedFile(); !file.empty())
    fail("{} changed while it was being quantised: start again", file.string());
  publishFile(folder / SealFile, sealOf(folder, version));
  trimToLimit(folder, bytesUnder(folder), limit);
}

} // namespace

Path quantizedCopy(const Path &checkpoint, const std::string &mode) {
  const Checkpoint original(checkpoint);
  checkQuantizable(original, mode);
  const Path folder =
      cacheFolder() / "quantized" / fmt::format("{}-{}", mode, digest({original.path().native()}));
  const std::string version = versionOf(original);
  try {
    if (std::error_code readOnly; isUsable(folder, version))
      fs::last_write_time(folder / SealFile, fs::file_time_type::clock::now(), readOnly);
    else
      makeCopy(original, mode, folder, version);
  } catch (const fs::filesystem_error &error) {
    fail("cannot use {}: {}", error.path1().string(), error.code().message());
  }
  return quantizedPath(original, folder);
}

} // namespace mlxcel
