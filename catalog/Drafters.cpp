#include "catalog/Drafters.h"

#include "catalog/Architectures.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>

namespace mlxcel {

static bool declaresMtpHead(const Json &config) {
  if (!config.is_object())
    return false;
  for (const auto &[key, value] : config.items()) {
    const bool counts = key == "mtp_num_hidden_layers" || key.ends_with(".nextn_predict_layers");
    if (counts ? value.is_number() && value > 0 : key == "text_config" && declaresMtpHead(value))
      return true;
  }
  return false;
}

MtpHead findMtpHead(const Checkpoint &checkpoint) {
  // Other families give their heads the same names, and those are not read.
  if (!architectureOf(checkpoint.config()).starts_with("qwen3"))
    return MtpHead::None;
  bool present = false;
  for (const TensorInfo &tensor : checkpoint.tensors()) {
    // Experts that could not be stacked: some are missing, or their formats differ.
    if (tensor.name.find("mtp.layers.0.mlp.experts.0.") != std::string::npos)
      return MtpHead::Absent;
    // Ollama's GGUFs hold a head under Hugging Face's names, which is not read.
    present |= tensor.name.ends_with(checkpoint.isGguf() ? ".eh_proj.weight" : "mtp.fc.weight");
  }
  if (present)
    return MtpHead::Present;
  return declaresMtpHead(checkpoint.config()) ? MtpHead::Absent : MtpHead::None;
}

std::string drafterKindOf(const Checkpoint &checkpoint) {
  const Json &config = checkpoint.config();
  if (const Json &type = jsonMember(config, "speculators_model_type"); type.is_string()) {
    if (type != "eagle3")
      fail("{} is a drafter of the type '{}' in the format of speculators, of which only eagle3 is "
           "read",
           checkpoint.path().string(), printable(type.get<std::string>()));
    return "eagle3";
  }
  if (config.contains("dflash_config"))
    return "dflash";
  // Its authors' own configs name a plain Llama, and differ from one only by the first key.
  if (config.contains("draft_vocab_size") ||
      std::ranges::any_of(jsonMember(config, "architectures"), [](const Json &name) {
        return name.is_string() && name.get<std::string>().find("Eagle3") != std::string::npos;
      }))
    return "eagle3";
  return config.contains("backbone_hidden_size") ? "mtp" : "";
}

bool isNamedAsDrafter(std::string_view stem) {
  std::string words = "/" + lowerCase(stem) + "/";
  std::ranges::replace_if(words, [](char letter) { return letter == '_' || letter == '.'; }, '-');
  const auto has = [&](std::string_view part) { return words.find(part) != std::string::npos; };
  // In the middle of a name, it marks a whole model that has kept its head.
  if (has("/mtp/") || has("/mtp-") || has("-mtp/"))
    return true;
  std::ranges::replace(words, '/', '-');
  return has("-dflash-") || has("-eagle3-") || has("-draft-") || has("-drafter-") ||
         has("-it-assistant-");
}

} // namespace mlxcel
