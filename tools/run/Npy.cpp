#include "tools/run/Npy.h"

#include "runtime/support/Error.h"

#include <cerrno>
#include <cstring>

namespace mlxcel {

NpyWriter::NpyWriter(Path location, size_t rows, size_t columns)
    : path(std::move(location)), file(std::fopen(path.c_str(), "wb"), std::fclose) {
  if (!file)
    failToWrite();
  // Version 1.0, and a header of 118 bytes, which puts the data at 128.
  constexpr std::string_view Start("\x93NUMPY\1\0\x76\0", 10);
  const std::string header =
      fmt::format("{}{:<117}\n", Start,
                  fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}",
                              rows, columns));
  write(header.data(), header.size());
}

NpyWriter::~NpyWriter() {
  std::error_code ignored;
  if (file && is_regular_file(symlink_status(path, ignored)))
    remove(path, ignored);
}

void NpyWriter::failToWrite() const {
  fail("cannot write {}: {}", path.string(), std::strerror(errno));
}

void NpyWriter::write(const void *data, size_t bytes) {
  if (std::fwrite(data, 1, bytes, file.get()) != bytes)
    failToWrite();
}

void NpyWriter::finish() {
  if (std::fflush(file.get()) != 0)
    failToWrite();
  file.reset();
}

} // namespace mlxcel
