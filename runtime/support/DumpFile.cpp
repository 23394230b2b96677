#include "runtime/support/DumpFile.h"

#include "runtime/support/Digest.h"
#include "runtime/support/Log.h"

namespace mlxcel {
namespace {

constexpr std::string_view SealOpening = "\n// Dumped by mlxcel, which keeps a changed copy: ";

std::string sealed(std::string_view text) {
  return fmt::format("{}{}{}\n", text, SealOpening, digest({text}));
}

bool mayBeReplaced(const Path &file) {
  if (!std::filesystem::exists(file))
    return true;
  const std::string text = readFile(file);
  return text == sealed(std::string_view(text).substr(0, text.rfind(SealOpening)));
}

} // namespace

void publishDump(const Path &file, std::string_view text) {
  Path free = file;
  while (!mayBeReplaced(free))
    free.replace_extension(".new" + file.extension().string());
  publishFile(free, sealed(text));
  if (free != file)
    note("note: {} has changes, so its dump is in {}", file.string(), free.filename().string());
}

} // namespace mlxcel
