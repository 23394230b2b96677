#include "tests/reference/Synthetic.h"

#include "runtime/support/Error.h"
#include "runtime/support/Text.h"
#include "tests/checkpoint/Samples.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

namespace mlxcel::reference {

using samples::bytesOf;

static uint32_t hashName(std::string_view name) {
  uint32_t hash = 0;
  for (const char letter : name)
    hash = hash * 31 + letter;
  return hash;
}

std::vector<float> drawValues(std::string_view name, int64_t count, float mean, float spread) {
  std::mt19937 random(hashName(name));
  std::vector<float> values(count);
  for (float &value : values)
    value = mean + spread * (static_cast<int>(random() >> 24) - 128) / 128;
  return values;
}

Synthetic &Synthetic::patch(std::string_view json) {
  Json merged = parseJson(config, "config");
  merged.merge_patch(parseJson(json, "patch"));
  config = merged.dump();
  return *this;
}

Synthetic &Synthetic::unstackExperts() {
  for (const auto &[name, stack] : std::map(tensors)) {
    const size_t mark = name.find(".experts.");
    if (mark == std::string::npos)
      continue;
    const std::vector<std::string> parts = name.ends_with("gate_up_proj")
                                               ? std::vector<std::string>{"gate_proj", "up_proj"}
                                               : std::vector<std::string>{"down_proj"};
    const int64_t rows = stack.shape[1] / std::ssize(parts), size = rows * stack.shape[2];
    auto next = stack.values.begin();
    for (int64_t expert = 0; expert < stack.shape[0]; ++expert)
      for (const std::string &part : parts) {
        tensors[fmt::format("{}.experts.{}.{}.weight", name.substr(0, mark), expert, part)] = {
            {rows, stack.shape[2]}, stack.format, {next, next + size}};
        next += size;
      }
    tensors.erase(name);
  }
  return *this;
}

/// Rounds towards zero, and flushes what float16 holds only as a subnormal.
static std::string encodeFloats(Encoding encoding, const std::vector<float> &values) {
  std::string bytes;
  for (const float value : values) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const int exponent = static_cast<int>(bits >> 23 & 255) - 112;
    if (encoding == Encoding::F32)
      bytes += bytesOf(bits);
    else if (encoding == Encoding::BF16)
      bytes += bytesOf<uint16_t>(bits >> 16);
    else
      bytes += bytesOf<uint16_t>(
          exponent < 1 ? 0 : (bits >> 31) << 15 | exponent << 10 | (bits >> 13 & 1023));
  }
  return bytes;
}

static std::string randomBytes(std::mt19937 &random, size_t count) {
  std::string bytes(count, 0);
  for (char &byte : bytes)
    byte = static_cast<char>(random());
  return bytes;
}

static int64_t countOf(const SyntheticTensor &tensor) {
  return std::accumulate(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies());
}

/// Draws bytes until they decode to values of the right size, whatever the format's layout.
static std::string randomBlock(const Format &format, double size, std::mt19937 &random) {
  std::vector<float> values(format.blockWeights());
  while (true) {
    std::string block = randomBytes(random, format.blockBytes());
    if (format.encoding == Encoding::NVFP4) // It decodes only as part of a file.
      return block.replace(0, 4, "\x10\x14\x0c\x12");
    dequantize(format, {{reinterpret_cast<const std::byte *>(block.data())}}, 0, 1,
               std::ssize(values), values.data());
    const auto [low, high] = std::ranges::minmax(values);
    if (std::ranges::all_of(values, [&](float value) { return std::abs(value) < 4 * size; }) &&
        low < -size && high > size / 2)
      return block;
  }
}

static std::string randomBlocks(const std::string &name, const SyntheticTensor &tensor) {
  constexpr int Distinct = 37;
  std::mt19937 random(hashName(name));
  std::vector<std::string> blocks(Distinct);
  for (std::string &block : blocks)
    block = randomBlock(tensor.format, 1 / std::sqrt(tensor.shape.back()), random);
  std::string bytes;
  for (int64_t done = 0; done < countOf(tensor); done += tensor.format.blockWeights())
    bytes += blocks[random() % Distinct];
  return bytes;
}

static Path newPlace(std::string_view extension) {
  static const TemporaryFolder Folder;
  static int count = 0;
  return Folder.path() / fmt::format("{}{}", count++, extension);
}

namespace {

/// A safetensors file's tensors, and the config that goes with them.
class FolderContents {
public:
  explicit FolderContents(std::string_view text) : config(parseJson(text, "config")) {}

  void add(const std::string &name, const SyntheticTensor &tensor) {
    random.seed(hashName(name));
    if (tensor.format.isFloat())
      addFloats(name, tensor.format.encoding, tensor.shape, tensor.values);
    else if (tensor.format.encoding == Encoding::I64)
      addIntegers(name, tensor);
    else if (tensor.format.encoding == Encoding::Affine)
      addAffine(name, tensor);
    else if (tensor.format.encoding == Encoding::NVFP4)
      addNvfp4(name, tensor);
    else
      addScaled(name, tensor);
  }

  Json config;
  std::vector<samples::Tensor> stored;

private:
  static std::vector<int64_t> narrowed(std::vector<int64_t> shape, int64_t times, int64_t over) {
    shape.back() = shape.back() * times / over;
    return shape;
  }

  void addFloats(const std::string &name, Encoding encoding, const std::vector<int64_t> &shape,
                 const std::vector<float> &values) {
    stored.push_back(
        {name, upperCase(Format{encoding}.name()), shape, encodeFloats(encoding, values)});
  }

  void addIntegers(const std::string &name, const SyntheticTensor &tensor) {
    std::string bytes;
    for (const int64_t value : tensor.integers)
      bytes += bytesOf(value);
    stored.push_back({name, "I64", tensor.shape, bytes});
  }

  void addAffine(const std::string &name, const SyntheticTensor &tensor) {
    const Format &format = tensor.format;
    const std::string layer = name.substr(0, name.rfind('.'));
    stored.push_back({name, "U32", narrowed(tensor.shape, format.bits, 32),
                      randomBytes(random, countOf(tensor) * format.bits / 8)});
    const std::vector<float> biases =
        drawValues(name, countOf(tensor) / format.group, 0, 3 / std::sqrt(tensor.shape.back()));
    std::vector<float> scales = biases;
    for (float &scale : scales)
      scale *= -2.0F / ((1 << format.bits) - 1);
    addFloats(layer + ".scales", format.scales, narrowed(tensor.shape, 1, format.group), scales);
    addFloats(layer + ".biases", format.scales, narrowed(tensor.shape, 1, format.group), biases);
    config["quantization"].update({{"group_size", 64}, {"bits", 4}});
    config["quantization"][layer] = {{"group_size", format.group}, {"bits", format.bits}};
  }

  void addNvfp4(const std::string &name, const SyntheticTensor &tensor) {
    std::string scales = randomBytes(random, countOf(tensor) / 16);
    for (char &scale : scales)
      scale = static_cast<char>(0x30 | (scale & 15)); // From 1/2 to nearly 2.
    stored.push_back(
        {name, "U8", narrowed(tensor.shape, 1, 2), randomBytes(random, countOf(tensor) / 2)});
    stored.push_back({name + "_scale", "F8_E4M3", narrowed(tensor.shape, 1, 16), scales});
    addFloats(name + "_scale_2", Encoding::F32, {}, {0.4F / std::sqrt(float(tensor.shape.back()))});
  }

  /// FP8, or integers of 8 bits.
  void addScaled(const std::string &name, const SyntheticTensor &tensor) {
    const Format &format = tensor.format;
    const bool isFp8 = format.encoding == Encoding::FP8;
    const std::vector<int64_t> groups = narrowed(tensor.shape, 1, format.group);
    const int64_t count = countOf(tensor) / format.group;
    const float size = 0.015F / std::sqrt(float(tensor.shape.back()));
    stored.push_back(
        {name, isFp8 ? "F8_E4M3" : "I8", tensor.shape, randomBytes(random, countOf(tensor))});
    addFloats(name + "_scale", format.scales, groups, drawValues(name, count, size, size / 2));
    if (format.encoding == Encoding::ZeroPoint)
      stored.push_back({name + "_zero_point", "I8", groups, randomBytes(random, count)});
    config["quantization"][name] = {{"group_size", format.group}};
  }

  std::mt19937 random;
};

} // namespace

std::unique_ptr<Checkpoint> Synthetic::writeFolder() const {
  FolderContents contents(config);
  for (const auto &[name, tensor] : tensors)
    contents.add(name, tensor);
  const Path folder = newPlace("");
  publishFile(folder / "model.safetensors", samples::safetensors(contents.stored));
  publishFile(folder / "config.json", contents.config.dump());
  return std::make_unique<Checkpoint>(folder);
}

static uint32_t ggufValueType(const Json &value) {
  enum : uint32_t { Int32 = 5, Float32 = 6, Bool = 7, String = 8, Array = 9 };
  if (value.is_number())
    return value.is_number_float() ? Float32 : Int32;
  return value.is_boolean() ? Bool : value.is_string() ? String : Array;
}

static std::string ggufValue(const Json &value) {
  if (value.is_string())
    return samples::ggufString(value.get<std::string>());
  if (value.is_boolean())
    return bytesOf(value.get<bool>());
  if (value.is_number())
    return value.is_number_float() ? bytesOf(value.get<float>()) : bytesOf(value.get<int32_t>());
  std::string bytes = bytesOf(ggufValueType(value.front())) + bytesOf<uint64_t>(value.size());
  for (const Json &element : value)
    bytes += ggufValue(element);
  return bytes;
}

static uint32_t ggufTensorType(const Format &format) {
  for (uint32_t type = 0; type < 64; ++type)
    if (Format::fromGgufType(type) == format)
      return type;
  fail("GGUF has no type for {}", format.name());
}

std::unique_ptr<Checkpoint> Synthetic::writeGguf() const {
  const Json metadata = parseJson(config, "config");
  std::vector<std::string> entries;
  for (const auto &[key, value] : metadata.items())
    entries.push_back(samples::ggufEntry(key, ggufValueType(value), ggufValue(value)));
  std::vector<samples::Tensor> stored;
  stored.reserve(tensors.size());
  for (const auto &[name, tensor] : tensors)
    stored.push_back({tensor.ggufName.empty() ? name : tensor.ggufName,
                      std::to_string(ggufTensorType(tensor.format)), tensor.shape,
                      tensor.format.isFloat() ? encodeFloats(tensor.format.encoding, tensor.values)
                                              : randomBlocks(name, tensor)});
  const Path path = newPlace(".gguf");
  publishFile(path, samples::gguf(entries, stored));
  return std::make_unique<Checkpoint>(path);
}

Twin loadTwin(const std::string &name) {
  static const Json Twins = parseJson(
#include "Twins.inc"
      , "twins.json");
  const Json &source = Twins.at("twins").at(name);
  Twin twin{{source.at("config").dump()}, Twins.at("tokens").get<std::vector<int>>()};
  for (const Json &row : source.at("logits"))
    twin.logits.append(row.get<std::vector<double>>());
  if (source.contains("drafts"))
    source.at("drafts").get_to(twin.drafts);

  // Each entry stands for a tensor of each of some layers, whose number replaces the '#'.
  for (const Json &entry : source.at("tensors")) {
    for (const Json &layer : entry.at(5)) {
      const auto numbered = [&](std::string text) {
        const size_t mark = text.find('#');
        return mark == std::string::npos ? text : text.replace(mark, 1, layer.dump());
      };
      const std::string tensorName = numbered(entry.at(0));
      SyntheticTensor &tensor = twin.checkpoint.tensors[tensorName];
      tensor.ggufName = numbered(entry.at(1));
      tensor.shape = entry.at(2).get<std::vector<int64_t>>();
      if (entry.at(3).is_array()) {
        tensor.format.encoding = Encoding::I64;
        tensor.integers = entry.at(3).get<std::vector<int64_t>>();
        continue;
      }
      const float mean = entry.at(3);
      tensor.format.encoding = mean == 0 ? Encoding::BF16 : Encoding::F32;
      tensor.values = drawValues(tensorName, countOf(tensor), mean, entry.at(4));
    }
  }
  return twin;
}

} // namespace mlxcel::reference
