#pragma once

#include "runtime/support/File.h"

#include <cstdio>
#include <memory>
#include <span>

namespace mlxcel {

/// A float32 matrix in NumPy's format, written a row at a time: it can be larger than memory.
class NpyWriter {
public:
  NpyWriter(Path path, size_t rows, size_t columns);
  /// Removes a file that was not finished.
  ~NpyWriter();

  void addRow(std::span<const float> row) { write(row.data(), row.size_bytes()); }
  void finish();

private:
  void write(const void *data, size_t bytes);
  [[noreturn]] void failToWrite() const;

  Path path;
  std::unique_ptr<std::FILE, int (*)(std::FILE *)> file;
};

} // namespace mlxcel
