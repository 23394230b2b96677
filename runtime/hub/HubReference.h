// Naming a model on the hub, and picking its files. No network is involved.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace mlxcel {

struct HubReference {
  std::string repository; // "owner/name"
  std::string selector;   // Empty, a quantisation, a GGUF's path, or a folder's with a final slash.
  std::string revision = "main";

  /// `owner/name`, `owner/name:SELECTOR`, or the address of a repository or of a file in it.
  static std::optional<HubReference> parse(std::string_view text);
};

/// Whether a name from outside stays inside the folder that it is joined to.
bool isSafeRelativePath(std::string_view name);

/// Whether files that are named as drafters may be chosen without their whole name.
enum class Drafters { PassedOver, Counted };

/// The shards of the GGUF that `selector` names among `files`; Q4_K_M when it is empty.
/// Otherwise fails, naming `place` and listing the choices.
std::vector<std::string> chooseGguf(const std::set<std::string> &files, std::string_view selector,
                                    std::string_view place,
                                    Drafters drafters = Drafters::PassedOver);

struct GgufModel {
  std::string selector;            // The shortest that chooses it.
  std::vector<std::string> shards; // Those that are among the files.
};
/// Each among `files`, drafters too.
std::vector<GgufModel> ggufModels(const std::set<std::string> &files);

/// Whether no file that `selector` would rather choose can exist beside `file`.
bool isPlainChoice(const std::string &file, std::string_view selector);

/// Whether `files` make a GGUF repository rather than a safetensors one.
bool holdsOnlyGguf(const std::set<std::string> &files);

/// The only GGUF model among `files`. Empty when there are several.
std::string soleGguf(const std::set<std::string> &files, Drafters drafters = Drafters::PassedOver);

/// The vision tower among `files` that suits the GGUF `model` best, by its name. Empty if there is
/// none.
std::string chooseMmproj(const std::set<std::string> &files, const std::string &model);

/// What tells how a safetensors model takes images.
constexpr std::string_view ImageSettingsFiles[] = {"preprocessor_config.json",
                                                   "processor_config.json"};

/// What a safetensors model may have besides its weights.
constexpr std::string_view DescriptionFiles[] = {"generation_config.json",
                                                 "special_tokens_map.json",
                                                 "chat_template.json",
                                                 "chat_template.jinja",
                                                 "additional_chat_templates/tool_use.jinja",
                                                 "tokenizer_config.json",
                                                 "tokenizer.json",
                                                 "hf_quant_config.json",
                                                 "config.json"};

} // namespace mlxcel
