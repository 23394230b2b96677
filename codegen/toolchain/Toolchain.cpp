#include "codegen/toolchain/Toolchain.h"

#include <algorithm>
#include <cctype>

namespace mlxcel {
namespace {

void addIncludes(std::string_view text, std::vector<EmbeddedHeader> &found) {
  constexpr std::string_view Directive = "#include \"";
  for (size_t at = text.find(Directive); at != text.npos; at = text.find(Directive, at)) {
    at += Directive.size();
    const std::string_view name = text.substr(at, text.find('"', at) - at);
    const std::span<const EmbeddedHeader> all = embeddedHeaders();
    const auto header = std::ranges::find(all, name, &EmbeddedHeader::name);
    if (header == all.end() || std::ranges::count(found, name, &EmbeddedHeader::name))
      continue;
    found.push_back(*header);
    addIncludes(header->text, found);
  }
}

} // namespace

std::vector<EmbeddedHeader> includedHeaders(std::string_view source) {
  std::vector<EmbeddedHeader> found;
  addIncludes(source, found);
  return found;
}

std::string fileStem(const Module &module) {
  constexpr size_t Longest = 200;
  std::string stem = module.name.substr(0, Longest);
  std::ranges::replace_if(
      stem, [](unsigned char letter) { return !std::isalnum(letter) && letter != '.'; }, '_');
  return stem;
}

} // namespace mlxcel
