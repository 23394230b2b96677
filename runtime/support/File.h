#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace mlxcel {

using Path = std::filesystem::path;

/// The file's bytes, unchanged.
std::string readFile(const Path &path);

/// Writes beside `path` and renames, so a reader sees the old file or the whole new one.
/// Makes the folders that lead to it.
void publishFile(const Path &path, std::string_view bytes);

/// Of a file, or of all that a folder holds. Files may come and go meanwhile.
uint64_t bytesUnder(const Path &path);

/// A fresh folder that is removed with its contents.
class TemporaryFolder {
public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder &) = delete;
  TemporaryFolder &operator=(const TemporaryFolder &) = delete;

  const Path &path() const { return folder; }

private:
  Path folder;
};

} // namespace mlxcel
