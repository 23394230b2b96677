#include "runtime/support/File.h"

#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/Leftovers.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

namespace mlxcel {

std::string readFile(const Path &path) {
  const std::unique_ptr<FILE, int (*)(FILE *)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file)
    fail("cannot read {}: {}", path.string(), std::strerror(errno));
  std::string bytes;
  char block[1 << 16];
  while (const size_t count = std::fread(block, 1, sizeof block, file.get()))
    bytes.append(block, count);
  if (std::ferror(file.get()))
    fail("cannot read {}: {}", path.string(), std::strerror(errno));
  return bytes;
}

void publishFile(const Path &path, std::string_view bytes) {
  static std::atomic<unsigned> serial;
  const LockedLeftovers uninterrupted;
  std::error_code ignored; // Opening the file reports the cause.
  std::filesystem::create_directories(path.parent_path(), ignored);
  const std::string partial = fmt::format("{}.{}-{}.partial", path.string(), getpid(), serial++);
  FILE *file = std::fopen(partial.c_str(), "wbe");
  bool written = file && std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
  written = file && std::fclose(file) == 0 && written;
  if (written && std::rename(partial.c_str(), path.c_str()) == 0)
    return;
  const int cause = errno;
  std::remove(partial.c_str());
  fail("cannot write {}: {}", path.string(), std::strerror(cause));
}

uint64_t bytesUnder(const Path &path) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (!error)
    return size;
  uint64_t bytes = 0;
  for (std::filesystem::directory_iterator inner(path, error), end; !error && inner != end;
       inner.increment(error))
    bytes += bytesUnder(inner->path());
  return bytes;
}

TemporaryFolder::TemporaryFolder() {
  const std::string chosen = environmentText("TMPDIR");
  const Path parent = std::filesystem::absolute(chosen.empty() ? "/tmp" : chosen);
  std::string pattern = parent / "mlxcel-XXXXXX";
  const LockedLeftovers leftovers;
  if (!mkdtemp(pattern.data()))
    fail("cannot make a temporary folder in {}: {}; TMPDIR names another place", parent.string(),
         std::strerror(errno));
  folder = pattern;
  leftovers->folders.insert(folder);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
  LockedLeftovers()->folders.erase(folder);
}

} // namespace mlxcel
