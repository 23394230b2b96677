#include "runtime/bundle/Binaries.h"

#include "runtime/support/Digest.h"
#include "runtime/support/Error.h"

namespace mlxcel {

Path storeBinary(const Path &folder, std::string_view bytes, std::string_view extension) {
  const std::string name = digest({bytes}).append(extension);
  if (!findBinary(name, {&folder, 1}))
    publishFile(folder / name, bytes);
  return folder / name;
}

std::optional<Path> findBinary(std::string_view name, std::span<const Path> folders) {
  if (!isBinaryName(name))
    return std::nullopt;
  for (const Path &folder : folders) {
    try {
      if (name.starts_with(digest({readFile(folder / name)})))
        return folder / name;
    } catch (const Error &) {
      continue;
    }
  }
  return std::nullopt;
}

bool isDigest(std::string_view text) {
  return text.size() == digest({}).size() &&
         text.find_first_not_of("0123456789abcdef") == text.npos;
}

bool isBinaryName(std::string_view name) {
  const size_t dot = name.find('.');
  return dot != name.npos && isDigest(name.substr(0, dot)) &&
         (name.substr(dot) == ".so" || name.substr(dot) == ".cubin");
}

} // namespace mlxcel
