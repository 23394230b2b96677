#include "runtime/support/OutputFile.h"

#include "runtime/support/Error.h"
#include "runtime/support/Log.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace mlxcel {

OutputFile::OutputFile(const Path &path) : path(path) {
  std::error_code error;
  if (path.has_parent_path())
    std::filesystem::create_directories(path.parent_path(), error);
  if (error)
    fail("cannot make the folder {}: {}", path.parent_path().string(), error.message());
  descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0)
    failWriting();
}

OutputFile::~OutputFile() { close(descriptor); }

void OutputFile::failWriting() const {
  fail("cannot write {}: {}", path.string(), std::strerror(errno));
}

uint64_t OutputFile::size() const { return lseek(descriptor, 0, SEEK_END); }

void OutputFile::resize(uint64_t bytes) {
  if (ftruncate(descriptor, static_cast<off_t>(bytes)) != 0)
    failWriting();
}

void OutputFile::write(uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        pwrite(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0)
      failWriting();
    offset += count;
    bytes.remove_prefix(count);
  }
}

void OutputFile::flush() {
  if (fdatasync(descriptor) != 0 && errno != EINVAL)
    failWriting();
}

void OutputFile::lock(std::string_view waiting) {
  // Some network file systems have no locks. Working without one beats not working.
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
    return;
  logLine(waiting);
  if (flock(descriptor, LOCK_EX) != 0)
    fail("cannot lock {}: {}", path.string(), std::strerror(errno));
}

void requireDiskSpace(const Path &folder, uint64_t bytes) {
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(folder, error);
  if (!error && space.capacity > 0 && space.available < bytes)
    fail("not enough disk space in {}: {} are needed and {} are free", folder.string(),
         humanBytes(bytes), humanBytes(space.available));
}

} // namespace mlxcel
