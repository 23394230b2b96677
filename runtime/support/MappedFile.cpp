#include "runtime/support/MappedFile.h"

#include "runtime/support/Error.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>

namespace mlxcel {

MappedFile::MappedFile(const Path &path) : location(path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0)
    fail("cannot read {}: {}", path.string(), std::strerror(errno));
  const bool regular = fstat(file, &status) == 0 && S_ISREG(status.st_mode);
  length = regular ? status.st_size : 0;
  if (length)
    address = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, file, 0);
  const int cause = errno;
  close(file);
  if (!regular)
    fail("cannot read {}: it is not a plain file", path.string());
  if (address == MAP_FAILED)
    fail("cannot map {}: {}", path.string(), std::strerror(cause));
}

MappedFile::~MappedFile() {
  if (address)
    munmap(address, length);
}

static void advise(const std::byte *begin, size_t bytes, int advice) {
  if (bytes == 0)
    return;
  const size_t intoPage = reinterpret_cast<uintptr_t>(begin) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte *>(begin - intoPage), bytes + intoPage, advice);
}

void MappedFile::release(const std::byte *begin, size_t bytes) {
  advise(begin, bytes, MADV_DONTNEED);
}

void MappedFile::expectScatteredReads(const std::byte *begin, size_t bytes) {
  advise(begin, bytes, MADV_RANDOM);
}

void MappedFile::dropFromPageCache() const {
  release(data(), length);
  const int file = open(location.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0)
    return;
  posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
  close(file);
}

bool MappedFile::isTouched() const {
  struct stat now{};
  if (stat(location.c_str(), &now) != 0 || now.st_dev != status.st_dev ||
      now.st_ino != status.st_ino)
    return false;
  return now.st_size != status.st_size || now.st_mtim.tv_sec != status.st_mtim.tv_sec ||
         now.st_mtim.tv_nsec != status.st_mtim.tv_nsec;
}

} // namespace mlxcel
