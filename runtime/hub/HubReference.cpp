#include "runtime/hub/HubReference.h"

#include "catalog/Drafters.h"
#include "runtime/checkpoint/TensorTable.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace mlxcel {
namespace {

constexpr std::string_view DefaultQuantisation = "Q4_K_M";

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

  bool hasName(const std::string &name) const {
    return lowerCase(Path(firstShard).filename().native()) == name;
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

Choice choiceOf(const std::string &file) {
  const std::optional<ShardName> shard = ShardName::parse(file);
  return {shard ? shard->sibling(1) : file, shard ? shard->stem : file.substr(0, file.size() - 5)};
}

std::vector<Choice> ggufChoices(const std::set<std::string> &files, Drafters drafters) {
  std::vector<Choice> choices;
  for (const std::string &file : files) {
    const std::string name = lowerCase(Path(file).filename().native());
    // "NAME-Q4_K_M-imatrix.gguf" is a model that was made with one; "NAME.imatrix.gguf" is none.
    const bool quantised = std::ranges::adjacent_find(name, [](char first, unsigned char second) {
                             return first == 'q' && std::isdigit(second);
                           }) != name.end();
    // macOS leaves a "._" file beside each one that it copies to a foreign disk.
    if (!name.ends_with(".gguf") || name.starts_with("._") ||
        name.find("mmproj") != std::string::npos || name.starts_with("imatrix") ||
        (name.find("imatrix") != std::string::npos && !quantised))
      continue;
    if (Choice choice = choiceOf(file);
        choices.empty() || choices.back().firstShard != choice.firstShard)
      choices.push_back(std::move(choice));
  }
  // Where every file is named so, they are what the repository is for.
  const auto isDrafter = [](const Choice &choice) { return isNamedAsDrafter(choice.stem); };
  if (drafters == Drafters::PassedOver && !std::ranges::all_of(choices, isDrafter))
    std::erase_if(choices, isDrafter);
  return choices;
}

std::string findFirstShard(const std::set<std::string> &files, std::string_view selector,
                           std::string_view place, Drafters drafters) {
  if (selector.ends_with('/')) {
    std::set<std::string> inside = files;
    std::erase_if(inside, [&](const std::string &file) { return !file.starts_with(selector); });
    return findFirstShard(inside, soleGguf(inside, drafters),
                          fmt::format("{}/{}", place, printable(selector)), drafters);
  }
  const std::string wanted = lowerCase(selector.empty() ? DefaultQuantisation : selector);
  for (const std::string &file : files)
    if (wanted.ends_with(".gguf") && lowerCase(file) == wanted)
      return file;
  const std::vector<Choice> choices = ggufChoices(files, drafters);
  if (choices.empty())
    fail("{} has no GGUF model", place);
  // The shortest name is the plain model, not a variant such as a UD- mix.
  const Choice *best = nullptr;
  for (const Choice &choice : choices)
    if ((choice.mentions(wanted) || choice.hasName(wanted)) &&
        (!best || choice.stem.size() < best->stem.size()))
      best = &choice;
  if (best)
    return best->firstShard;
  for (const Choice &choice : ggufChoices(files, Drafters::Counted))
    if (choice.hasName(wanted))
      return choice.firstShard;
  std::string listed;
  for (const Choice &choice : choices)
    listed += fmt::format("\n  {:<12} {}", printable(choice.quantisation()),
                          printable(choice.firstShard));
  fail("{} has no {}. Choose one of these:{}", place,
       selector.empty() ? DefaultQuantisation : selector, listed);
}

/// The hub's own references have slashes in them, which an address need not escape.
std::string takeRevision(std::string_view &path) {
  std::string revision;
  for (const std::string_view special : {"refs/pr/", "refs/convert/"})
    if (removePrefix(path, {special}))
      revision = special;
  return revision + percentDecode(takeUntil(path, '/'));
}

/// What a path within a repository selects: a GGUF or a folder. A safetensors model's own files
/// stand for the whole repository.
std::string selectorOf(std::string_view path) {
  if (path.ends_with(".gguf"))
    return percentDecode(path);
  if (path.empty() || path.ends_with(".json") || path.ends_with(".safetensors"))
    return "";
  return percentDecode(path) + (path.ends_with('/') ? "" : "/");
}

} // namespace

std::optional<HubReference> HubReference::parse(std::string_view text) {
  text = trimSpace(text);
  const bool isUri = removePrefix(text, {"hf://"});
  if (isUri && std::ranges::count(text, '/') > 1)
    removePrefix(text, {"models/"});
  bool address = isUri;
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
  const std::string_view owner = takeUntil(rest, '/');
  const bool hasRevision = isUri && rest.find('@') < rest.find('/');
  const std::string_view name = takeUntil(rest, hasRevision ? '@' : '/');
  if (!isHubName(owner) || !isHubName(name) ||
      (!address &&
       (!rest.empty() || name.ends_with(".gguf") || name.ends_with(".toml") ||
        name.ends_with(".mlxcel") || name.ends_with(".mlir") || name.ends_with(".safetensors"))))
    return std::nullopt;
  reference.repository = fmt::format("{}/{}", owner, name);
  const bool isTree = rest.starts_with("tree/");
  const bool hasPath = hasRevision || removePrefix(rest, {"tree/", "blob/", "resolve/"});
  if (hasPath && !rest.empty())
    reference.revision = takeRevision(rest);
  // The address of any other file's page, such as the README's, means the repository.
  if (reference.selector.empty() && (isUri || isTree || (hasPath && rest.ends_with(".gguf"))))
    reference.selector = selectorOf(rest);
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
                                    std::string_view place, Drafters drafters) {
  const std::string chosen = findFirstShard(files, selector, place, drafters);
  const std::optional<ShardName> split = ShardName::parse(chosen);
  if (!split)
    return {chosen};
  std::vector<std::string> shards;
  for (int number = 1; number <= split->count; ++number)
    if (!files.contains(shards.emplace_back(split->sibling(number))))
      fail("{}: the shard {} is missing", place, printable(shards.back()));
  return shards;
}

std::vector<GgufModel> ggufModels(const std::set<std::string> &files) {
  const std::vector<Choice> choices = ggufChoices(files, Drafters::Counted);
  std::vector<GgufModel> models;
  for (const Choice &choice : choices) {
    const std::string word = choice.quantisation();
    const bool isEnough = isPlainChoice(choice.firstShard, word) && word != choice.stem &&
                          std::ranges::count(choices, word, &Choice::quantisation) == 1;
    GgufModel &model = models.emplace_back(GgufModel{isEnough ? word : choice.firstShard});
    std::ranges::copy_if(files, std::back_inserter(model.shards), [&](const std::string &file) {
      return file.ends_with(".gguf") && choiceOf(file).firstShard == choice.firstShard;
    });
  }
  return models;
}

bool isPlainChoice(const std::string &file, std::string_view selector) {
  const std::string wanted = lowerCase(selector.empty() ? DefaultQuantisation : selector);
  const Choice choice = choiceOf(file);
  return wanted.ends_with(".gguf") ||
         (lowerCase(choice.quantisation()) == wanted && !isNamedAsDrafter(choice.stem));
}

std::string chooseMmproj(const std::set<std::string> &files, const std::string &model) {
  const auto nameOf = [](const std::string &file) {
    return lowerCase(Path(file).filename().native());
  };
  const std::string wanted = nameOf(model);
  std::string best;
  std::tuple<ptrdiff_t, bool, bool> bestMerit{-1, false, false};
  for (const std::string &file : files) {
    const std::string name = nameOf(file);
    if (!name.ends_with(".gguf") || name.starts_with("._") || name.find("mmproj") == name.npos)
      continue;
    const Choice choice = choiceOf(file);
    // "mmproj-NAME-F16.gguf" or "NAME-mmproj-F16.gguf". The format is no part of the likeness.
    std::string_view own(name.data(), name.find_last_of("-.", name.rfind('.') - 1) + 1);
    if (own.starts_with("mmproj"))
      own.remove_prefix(std::min(own.size(), sizeof "mmproj"));
    const std::tuple merit{std::ranges::mismatch(own, wanted).in1 - own.begin(),
                           choice.mentions("bf16"), choice.mentions("f16")};
    if (merit > bestMerit)
      std::tie(best, bestMerit) = std::tie(file, merit);
  }
  return best;
}

bool holdsOnlyGguf(const std::set<std::string> &files) {
  return !ggufChoices(files, Drafters::Counted).empty() &&
         std::ranges::none_of(
             files, [](const std::string &file) { return file.ends_with(".safetensors"); });
}

std::string soleGguf(const std::set<std::string> &files, Drafters drafters) {
  const std::vector<Choice> choices = ggufChoices(files, drafters);
  return choices.size() == 1 ? choices.front().firstShard : "";
}

} // namespace mlxcel
