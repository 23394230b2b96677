#include "runtime/support/DumpFile.h"

#include "runtime/support/Digest.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"

namespace mlxcel {
namespace {

constexpr std::string_view SealOpening =
    "\n// mlxcel replaces this file only while the lines above have the digest ";

std::string sealed(std::string_view text) {
  return fmt::format("{}{}{}\n", text, SealOpening, digest({text}));
}

enum class Found { Nothing, Untouched, Edited, Unsealed };

Found inspect(const Path &file) {
  if (!std::filesystem::exists(file))
    return Found::Nothing;
  const std::string text = readFile(file);
  const size_t seal = text.rfind(SealOpening);
  if (seal == text.npos)
    return Found::Unsealed;
  return text == sealed(std::string_view(text).substr(0, seal)) ? Found::Untouched : Found::Edited;
}

/// "final.new.mlir" for "final.mlir", with `mark` repeated until nothing is lost by writing there.
Path freePathBeside(const Path &file, const char *mark) {
  Path free = file;
  do
    free.replace_extension(mark + file.extension().string());
  while (inspect(free) > Found::Untouched);
  return free;
}

} // namespace

void publishDump(const Path &file, std::string_view text) {
  Path target = file;
  if (const Found found = inspect(file); found == Found::Edited) {
    target = freePathBeside(file, ".new");
    note("note: {} has changes, so its dump is in {}", file.string(), target.filename().string());
  } else if (found == Found::Unsealed) {
    const Path kept = freePathBeside(file, ".old");
    std::error_code error;
    if (std::filesystem::rename(file, kept, error); error)
      fail("cannot move {} to {}: {}", file.string(), kept.string(), error.message());
    note("note: {} may have had changes, so it is kept as {}", file.string(),
         kept.filename().string());
  }
  publishFile(target, sealed(text));
}

} // namespace mlxcel
