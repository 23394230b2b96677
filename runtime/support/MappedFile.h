#pragma once

#include "runtime/support/File.h"

#include <sys/stat.h>

#include <cstddef>
#include <string_view>

namespace mlxcel {

/// A whole file, read-only. Pages are read when they are first touched.
class MappedFile {
public:
  explicit MappedFile(const Path &path);
  ~MappedFile();
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;

  const Path &path() const { return location; }
  const std::byte *data() const { return static_cast<const std::byte *>(address); }
  size_t size() const { return length; }
  std::string_view text() const { return {static_cast<const char *>(address), length}; }

  /// Drops the pages of a range of some mapped file from the process. Touching them reads them
  /// again.
  static void release(const std::byte *begin, size_t bytes);
  /// Touching a page of this range then reads only that page, and not those around it.
  static void expectScatteredReads(const std::byte *begin, size_t bytes);
  /// Drops all its pages from the machine's cache too, but for those that other processes map.
  void dropFromPageCache() const;

  /// Whether the file's size or time has changed since it was mapped. Renaming another over it
  /// changes neither: the mapping keeps the old one.
  bool isTouched() const;

private:
  Path location;
  void *address = nullptr;
  size_t length = 0;
  struct stat status{}; // When it was mapped.
};

} // namespace mlxcel
