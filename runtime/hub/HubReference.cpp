#include "runtime/hub/HubReference.h"

#include "runtime/checkpoint/TensorTable.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>

namespace mlxcel {
namespace {

/// Removes and returns what precedes the first `separator`.
std::string_view takeUntil(std::string_view &text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

bool removePrefix(std::string_view &text, std::initializer_list<std::string_view> prefixes) {
  for (const std::string_view prefix : prefixes)
    if (text.starts_with(prefix)) {
      text.remove_prefix(prefix.size());
      return true;
    }
  return false;
}

std::string percentDecode(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    unsigned char byte = text[at];
    if (byte == '%' && at + 2 < text.size() &&
        std::from_chars(&text[at + 1], &text[at + 2] + 1, byte, 16).ptr == &text[at + 2] + 1)
      at += 2;
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

bool isHubName(std::string_view name) {
  return !name.empty() && name.size() <= 96 && name[0] != '.' && name[0] != '-' &&
         std::ranges::all_of(name, [](unsigned char letter) {
           return std::isalnum(letter) || letter == '-' || letter == '_' || letter == '.';
         });
}

/// A GGUF that could be the model, under the name that all its shards share.
struct Choice {
  std::string firstShard;
  std::string stem;

  /// The end of the name: "Q4_K_M", "UD-Q4_K_XL".
  std::string quantisation() const {
    const size_t start = stem.find_last_of("-./") + 1;
    const bool dynamic = start >= 3 && lowerCase(stem.substr(start - 3, 3)) == "ud-";
    return stem.substr(dynamic ? start - 3 : start);
  }

  /// Whether `word` is a whole part of the name. Q4_K is no part of Q4_K_M, nor F16 of BF16.
  bool mentions(const std::string &word) const {
    const std::string name = "-" + lowerCase(Path(stem).filename().native()) + "-";
    for (size_t at = name.find(word, 1); at != std::string::npos; at = name.find(word, at + 1))
      if (at + word.size() < name.size() && std::string_view("-._").find(name[at - 1]) < 3 &&
          std::string_view("-.").find(name[at + word.size()]) < 2)
        return true;
    return false;
  }
};

std::vector<Choice> ggufChoices(const std::set<std::string> &files) {
  std::vector<Choice> choices;
  for (const std::string &file : files) {
    const std::string name = lowerCase(Path(file).filename().native());
    // "NAME-Q4_K_M-imatrix.gguf" is a model that was made with one; "NAME.imatrix.gguf" is none.
    const bool quantised = std::ranges::adjacent_find(name, [](char first, unsigned char second) {
                             return first == 'q' && std::isdigit(second);
                           }) != name.end();
    if (!name.ends_with(".gguf") || name.find("mmproj") != std::string::npos ||
        name.starts_with("imatrix") || (name.find("imatrix") != std::string::npos && !quantised))
      continue;
    const std::optional<ShardName> shard = ShardName::parse(file);
    Choice choice{shard ? shard->sibling(1) : file,
                  shard ? shard->stem : file.substr(0, file.size() - 5)};
    if (choices.empty() || choices.back().firstShard != choice.firstShard)
      choices.push_back(std::move(choice));
  }
  return choices;
}

std::string findFirstShard(const std::set<std::string> &files, std::string_view selector,
                           std::string_view place) {
  const std::string wanted = selector.empty() ? "q4_k_m" : lowerCase(selector);
  for (const std::string &file : files)
    if (wanted.ends_with(".gguf") && lowerCase(file) == wanted)
      return file;
  const std::vector<Choice> choices = ggufChoices(files);
  if (choices.empty())
    fail("{} has no GGUF model", place);
  // The shortest name is the plain model, not a variant such as its draft head or a UD- mix.
  const Choice *best = nullptr;
  for (const Choice &choice : choices)
    if ((choice.mentions(wanted) ||
         lowerCase(Path(choice.firstShard).filename().native()) == wanted) &&
        (!best || choice.stem.size() < best->stem.size()))
      best = &choice;
  if (best)
    return best->firstShard;
  std::string listed;
  for (const Choice &choice : choices)
    listed += fmt::format("\n  {:<12} {}", printable(choice.quantisation()),
                          printable(choice.firstShard));
  fail("{} has no {}. Choose one of these:{}", place, selector.empty() ? "Q4_K_M" : selector,
       listed);
}

} // namespace

std::optional<HubReference> HubReference::parse(std::string_view text) {
  text = trimSpace(text);
  bool address = removePrefix(text, {"hf://"});
  if (!address) {
    const bool scheme = removePrefix(text, {"https://", "http://"});
    address = removePrefix(text, {"huggingface.co/", "www.huggingface.co/", "hf.co/"});
    if (scheme && !address)
      return std::nullopt;
  }
  HubReference reference;
  std::string_view path = address ? text.substr(0, text.find_first_of("?#")) : text;
  std::string_view rest = takeUntil(path, ':');
  reference.selector = path;
  const std::string_view owner = takeUntil(rest, '/'), name = takeUntil(rest, '/');
  if (!isHubName(owner) || !isHubName(name) ||
      (!address &&
       (!rest.empty() || name.ends_with(".gguf") || name.ends_with(".toml") ||
        name.ends_with(".mlxcel") || name.ends_with(".mlir") || name.ends_with(".safetensors"))))
    return std::nullopt;
  reference.repository = fmt::format("{}/{}", owner, name);
  if (removePrefix(rest, {"tree/", "blob/", "resolve/"}) && !rest.empty()) {
    reference.revision = percentDecode(takeUntil(rest, '/'));
    if (rest.ends_with(".gguf"))
      reference.selector = percentDecode(rest);
  }
  constexpr std::string_view FileQuery = "show_file_info=";
  if (const size_t at = text.find(FileQuery);
      address && at != std::string_view::npos && text.ends_with(".gguf"))
    reference.selector = percentDecode(text.substr(at + FileQuery.size()));
  return reference;
}

bool isSafeRelativePath(std::string_view name) {
  if (name.empty() || std::ranges::any_of(name, [](unsigned char byte) { return byte < ' '; }))
    return false;
  while (!name.empty())
    if (const std::string_view part = takeUntil(name, '/');
        part.empty() || part == "." || part == "..")
      return false;
  return true;
}

std::vector<std::string> chooseGguf(const std::set<std::string> &files, std::string_view selector,
                                    std::string_view place) {
  const std::string chosen = findFirstShard(files, selector, place);
  const std::optional<ShardName> split = ShardName::parse(chosen);
  if (!split)
    return {chosen};
  std::vector<std::string> shards;
  for (int number = 1; number <= split->count; ++number)
    if (!files.contains(shards.emplace_back(split->sibling(number))))
      fail("{}: the shard {} is missing", place, printable(shards.back()));
  return shards;
}

bool holdsOnlyGguf(const std::set<std::string> &files) {
  return !ggufChoices(files).empty() && std::ranges::none_of(files, [](const std::string &file) {
    return file.ends_with(".safetensors");
  });
}

std::string soleGguf(const std::set<std::string> &files) {
  const std::vector<Choice> choices = ggufChoices(files);
  return choices.size() == 1 ? choices.front().firstShard : "";
}

} // namespace mlxcel
