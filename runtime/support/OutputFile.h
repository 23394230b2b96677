#pragma once

#include "runtime/support/File.h"

#include <cstdint>
#include <string_view>

namespace mlxcel {

/// A file that is written piece by piece. Opening keeps what it holds, and makes the folders that
/// lead to it.
class OutputFile {
public:
  explicit OutputFile(const Path &path);
  ~OutputFile();
  OutputFile(const OutputFile &) = delete;
  OutputFile &operator=(const OutputFile &) = delete;

  uint64_t size() const;
  void resize(uint64_t bytes);
  void write(uint64_t offset, std::string_view bytes); // Safe from several threads.

  /// Waits for the disk, so that a rename afterwards cannot publish a file with holes.
  void flush();

  /// Takes a lock that ends with this object or the process. `waiting` is shown if another has it.
  void lock(std::string_view waiting);

private:
  [[noreturn]] void failWriting() const;

  Path path;
  int descriptor;
};

/// Fails, with both figures, unless `folder`'s disk has room for `bytes` more.
void requireDiskSpace(const Path &folder, uint64_t bytes);

} // namespace mlxcel
