#include "runtime/checkpoint/schemes/Scheme.h"

#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace mlxcel {
namespace {

using Words = std::initializer_list<std::string_view>;

/// Calls `visit` with each value of this key, however deep.
void forEachValue(const Json &json, std::string_view key, const auto &visit) {
  if (const Json &value = jsonMember(json, key); !value.is_null())
    visit(value);
  if (json.is_structured())
    for (const Json &inner : json)
      forEachValue(inner, key, visit);
}

/// In small letters. Empty when it is no string.
std::string wordOf(const Json &value) {
  return value.is_string() ? lowerCase(value.get<std::string>()) : "";
}

class Reader {
public:
  Reader(const Json &settings, const Path &place) : settings(settings), place(place) {}

  Scheme read() {
    const std::string method = word("quant_method");
    for (const char *key : {"transform_config", "rotation_config", "rotation_configs", "rotation",
                            "hadamard_config", "spinquant_config"})
      if (const Json &value = jsonMember(settings, key); !value.empty() && value != false)
        refuse(fmt::format("rotated weights ({})", key));
    if (method.empty())
      require("mode", {"affine", "mxfp4", "nvfp4"});
    else if (method == "gptq")
      readGptq();
    else if (method == "awq")
      readAwq();
    else if (method == "auto-round" || method == "intel/auto-round")
      readAutoRound();
    else if (method == "compressed-tensors")
      readCompressedTensors();
    else if (method == "fp8" || method == "fbgemm_fp8")
      readFp8();
    else if (method != "mxfp4" && !method.starts_with("modelopt"))
      refuse(printable(method));
    checkModelOpt();

    scheme.mayShuffleColumns = jsonMember(settings, "desc_act") != false;
    forEachValue(settings, "desc_act",
                 [&](const Json &own) { scheme.mayShuffleColumns |= own == true; });
    for (const char *key : {"group_size", "weight_block_size", "block_structure"})
      forEachValue(settings, key, [&](const Json &sizes) { collect(sizes, scheme.blockSizes); });
    return scheme;
  }

  void checkModelOpt() const {
    require("quant_algo", {"fp8", "fp8_per_channel_per_token", "nvfp4", "w4a16_nvfp4",
                           "w4a8_nvfp4_fp8", "mixed_precision"});
  }

private:
  [[noreturn]] void refuse(std::string_view what) const {
    fail("{} is quantised with {}, which is not supported; use another checkpoint of the model",
         place.string(), what);
  }

  std::string word(const char *key) const { return wordOf(jsonMember(settings, key)); }

  /// Wherever the key is given, for the model or for one layer, it must be one of these.
  void require(const char *key, Words known) const {
    forEachValue(settings, key, [&](const Json &value) {
      if (value.is_string() && std::ranges::find(known, wordOf(value)) == known.end())
        refuse(fmt::format("the {} {}", key, printable(value.get<std::string>())));
    });
  }

  /// A number, or a list of them.
  static void collect(const Json &values, std::set<int64_t> &numbers) {
    for (const Json &value : values)
      if (value.is_number_integer() && value > 0 && value <= 1 << 22)
        numbers.insert(value.get<int64_t>());
  }

  void readGptq() {
    for (const char *key : {"checkpoint_format", "format"})
      require(key, {"gptq", "gptq_v2"});
    require("pack_dtype", {"int32"});
    if (jsonMember(settings, "is_marlin_format") == true)
      refuse("Marlin's layout");
    scheme.packing = Scheme::Packing::Gptq;
    scheme.zerosAreLessOne = word("checkpoint_format") != "gptq_v2" && word("format") != "gptq_v2";
  }

  void readAwq() {
    for (const char *key : {"version", "checkpoint_format", "format"})
      if (const std::string layout = word(key); !layout.empty() && layout != "gemm")
        refuse(fmt::format("AWQ's {} layout", printable(layout)));
    // Every tool that writes AWQ states the width, so settings without it are damaged.
    if (!jsonMember(settings, "bits").is_number() && !jsonMember(settings, "w_bit").is_number())
      refuse("awq and no number of bits");
    scheme.packing = Scheme::Packing::Awq;
  }

  /// It writes GPTQ's or AWQ's tensors, or for floats those of compressed-tensors.
  void readAutoRound() {
    require("packing_format", {"auto", "auto_round", "auto_round:gptq", "auto_round:auto_gptq",
                               "auto_round:gptqmodel", "auto_round:awq", "auto_round:auto_awq",
                               "auto_round:llm_compressor"});
    // Early releases name a backend instead, such as auto_round:exllamav2 or
    // auto_round:gptq:marlin.
    const std::string packing =
        word(settings.contains("packing_format") ? "packing_format" : "backend");
    const auto says = [&](std::string_view part) { return packing.find(part) != packing.npos; };
    if (!packing.empty() && !says("auto") && !says("gptq") && !says("awq"))
      refuse(fmt::format("AutoRound's backend {}", printable(packing)));
    scheme.packing = says("awq") ? Scheme::Packing::Awq : Scheme::Packing::Gptq;
    scheme.zerosAreLessOne = !says("gptqmodel") && (says("gptq") || !says("auto_round"));
  }

  void readCompressedTensors() {
    require("format",
            {"dense", "naive-quantized", "int-quantized", "float-quantized", "pack-quantized",
             "nvfp4-pack-quantized", "mxfp4-pack-quantized", "mixed-precision"});
    forEachValue(settings, "weights", [&](const Json &weights) {
      if (jsonMember(weights, "type") == "int")
        collect(jsonMember(weights, "num_bits"), scheme.integerBits);
    });
    // Releases differ in whether a code of another width may straddle two words.
    for (const int64_t bits : scheme.integerBits)
      if (bits != 2 && bits != 4 && bits != 8)
        refuse(fmt::format("compressed-tensors' integers of {} bits", bits));
  }

  void readFp8() {
    require("fmt", {"e4m3"});
    if (!settings.contains("weight_block_size"))
      scheme.blockSizes.insert(128);
  }

  const Json &settings;
  const Path &place;
  Scheme scheme{&settings};
};

const Json &findSettings(const Json &config) {
  for (const Json *scope : {&config, &jsonMember(config, "text_config")})
    for (const char *key : {"quantization", "quantization_config", "compression_config"})
      if (const Json &settings = jsonMember(*scope, key); settings.is_object())
        return settings;
  return jsonMember(config, "quantization");
}

} // namespace

Scheme readScheme(const Json &config, const Path &folder, const Path &place) {
  if (std::error_code ignored; std::filesystem::exists(folder / ModelOptConfig, ignored))
    Reader(readJsonFile(folder / ModelOptConfig), place).checkModelOpt();
  return Reader(findSettings(config), place).read();
}

} // namespace mlxcel
