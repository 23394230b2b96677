#include "models/UnreadTensors.h"

#include "models/LanguageModel.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"

#include <cstring>
#include <optional>
#include <regex>

namespace mlxcel::models {

constexpr size_t MostNamed = 3;

/// "mlp.up_proj" for that layer's bias, or nothing. Stacked experts' biases end in "_bias", and
/// those of experts that lie apart keep the numbers that their stacked weights have lost.
static std::optional<std::string> layerOfBias(const std::string &name) {
  if (!name.ends_with(".bias") && !name.ends_with("_bias"))
    return std::nullopt;
  static const std::regex Number(R"(\.experts\.\d{1,9}\.)");
  return std::regex_replace(name.substr(0, name.size() - std::strlen(".bias")), Number,
                            ".experts.");
}

void refuseUnaddedBiases(const Checkpoint &checkpoint, const std::set<std::string> &read) {
  for (const TensorInfo &tensor : checkpoint.tensors()) {
    const std::optional<std::string> layer = layerOfBias(tensor.name);
    if (layer && !read.contains(tensor.name) &&
        (read.contains(*layer) || read.contains(*layer + ".weight")))
      fail("{}: cannot add the bias {}: that layer of this family takes none",
           checkpoint.path().string(), printable(tensor.name));
  }
}

/// What the names of a layer's tensors start with. Empty for any other tensor.
static std::string_view layerPrefixOf(std::string_view name) {
  for (const std::string_view word : {"layers.", "blk."})
    if (const size_t at = name.find(word); at != name.npos)
      return name.substr(0, name.find('.', at + word.size()) + 1);
  return "";
}

static bool playsNoPart(std::string_view name) {
  // Towers for images and sound, as GGUFs name them.
  for (const std::string_view prefix : {"v.", "a.", "mm."})
    if (name.starts_with(prefix))
      return true;
  // The same in safetensors, a draft head, and frequencies that follow from the config.
  return std::ranges::any_of(std::initializer_list<std::string_view>{"vision", "visual", "audio",
                                                                     "multi_modal", "connector.",
                                                                     "mtp.", ".inv_freq"},
                             [&](std::string_view part) { return name.find(part) != name.npos; });
}

static bool isSpare(std::string_view name, const Family &family) {
  return std::ranges::any_of(family.spareTensors, [&](std::string_view spare) {
    return name.ends_with(fmt::format(".{}.weight", spare)) ||
           name.ends_with(fmt::format(".{}.weight", spellTensor(spare, family.tensors).gguf));
  });
}

void warnOfUnreadTensors(const Source &source, const std::set<std::string> &read) {
  const Checkpoint &checkpoint = source.checkpoint;
  std::set<std::string_view> draftLayers;
  for (const TensorInfo &tensor : checkpoint.tensors())
    if (tensor.name.find(".nextn.") != std::string::npos ||
        tensor.name.ends_with(".eh_proj.weight"))
      draftLayers.insert(layerPrefixOf(tensor.name));
  std::vector<std::string> unread;
  for (const TensorInfo &tensor : checkpoint.tensors())
    if (!read.contains(tensor.name) && !playsNoPart(tensor.name) &&
        !isSpare(tensor.name, source.family) && !draftLayers.contains(layerPrefixOf(tensor.name)))
      unread.push_back(printable(tensor.name));
  if (unread.empty())
    return;
  const size_t named = std::min(unread.size(), MostNamed);
  note("warning: {}: results may be wrong, as no op reads {}{}", checkpoint.path().string(),
       join(std::span(unread).first(named), ", "),
       named < unread.size() ? fmt::format(" and {} more", unread.size() - named) : "");
}

} // namespace mlxcel::models
