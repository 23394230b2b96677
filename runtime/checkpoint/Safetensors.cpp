#include "runtime/checkpoint/Safetensors.h"

#include "runtime/checkpoint/StackExperts.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>

namespace mlxcel {
namespace {

constexpr uint64_t MaxHeaderBytes = 100'000'000; // The format's own limit.
constexpr size_t MaxDimensions = 8;

/// A tensor as its file lists it, before MLX's triples are joined.
struct Entry {
  TensorInfo tensor;
  bool packed = false; // U32, which only an affine layer's codes may be.
  const std::byte *data = nullptr;
  const MappedFile *file = nullptr;
};

using Entries = std::map<std::string, Entry, std::less<>>;

Entry readEntry(const std::string &name, const Json &listed, const MappedFile &file,
                uint64_t dataStart) {
  const auto areSizes = [](const Json &list) {
    return list.is_array() && std::all_of(list.begin(), list.end(), [](const Json &size) {
             return size.is_number_unsigned();
           });
  };
  const Json &type = jsonMember(listed, "dtype"), &shape = jsonMember(listed, "shape"),
             &offsets = jsonMember(listed, "data_offsets");
  if (!type.is_string() || !areSizes(shape) || shape.size() > MaxDimensions || !areSizes(offsets) ||
      offsets.size() != 2)
    fail("{} is damaged: {} lacks a valid dtype, shape or data_offsets", file.path().string(),
         printable(name));

  Entry entry{{name, shape.get<std::vector<int64_t>>()}, type == "U32", nullptr, &file};
  TensorInfo &tensor = entry.tensor;
  checkShape(tensor, file.path());
  const auto format = Format::parse(entry.packed ? "f32" : lowerCase(type.get<std::string>()));
  if (!format || format->blockWeights() != 1)
    fail("{}: {} has the type {}, which is not supported", file.path().string(), printable(name),
         printable(type.get<std::string>()));
  tensor.format = *format;
  tensor.bytes = tensor.rows() * format->rowBytes(tensor.columns());
  const auto begin = offsets[0].get<uint64_t>(), end = offsets[1].get<uint64_t>();
  if (end < begin || end - begin != tensor.bytes)
    fail("{} is damaged: {} of shape {} needs {} bytes, but lies from {} to {}",
         file.path().string(), printable(name), shapeText(tensor.shape), tensor.bytes, begin, end);
  entry.data = checkedData(tensor, file, dataStart, begin);
  return entry;
}

void readEntries(const MappedFile &file, Entries &entries) {
  const std::string name = file.path().string();
  refuseLfsPointer(file.text(), file.path());
  uint64_t length = 0;
  if (file.size() < sizeof length)
    fail("{} is cut off: it has {} bytes", name, file.size());
  std::memcpy(&length, file.data(), sizeof length);
  if (length > MaxHeaderBytes || length > file.size() - sizeof length)
    fail("{} is cut off or not a safetensors file: it has {} bytes and claims a header of {}", name,
         file.size(), length);
  const Json header = parseJson(file.text().substr(sizeof length, length), "the header of " + name);
  if (!header.is_object())
    fail("{} is damaged: its header is not a JSON object", name);
  for (const auto &[key, listed] : header.get_ref<const Json::object_t &>())
    if (key != "__metadata__" &&
        !entries.emplace(key, readEntry(key, listed, file, sizeof length + length)).second)
      fail("{}: the checkpoint holds the tensor {} twice", name, printable(key));
}

void refuseOtherModes(const Json &settings, const Path &folder) {
  if (const Json &mode = jsonMember(settings, "mode"); mode.is_string() && mode != "affine")
    fail("{} is quantised in MLX's {} mode; only affine is supported", folder.string(),
         printable(mode.get<std::string>()));
}

/// MLX's settings from config.json. Other libraries' quantisations are refused.
const Json &quantization(const Json &config, const Path &folder) {
  for (const Json *scope : {&config, &jsonMember(config, "text_config")})
    for (const char *key : {"quantization", "quantization_config"}) {
      const Json &settings = jsonMember(*scope, key);
      if (const Json &method = jsonMember(settings, "quant_method"); method.is_string())
        fail("{} is quantised with {}, which is not supported; use a GGUF, MLX or float checkpoint",
             folder.string(), printable(method.get<std::string>()));
      if (!settings.is_object())
        continue;
      refuseOtherModes(settings, folder);
      for (const Json &layer : settings)
        refuseOtherModes(layer, folder);
      return settings;
    }
  return jsonMember(config, "quantization");
}

/// Joins `LAYER.weight`, `LAYER.scales` and `LAYER.biases`.
void addAffine(const Entry &codes, const std::string &layer, const Entries &entries,
               const Json &settings, TensorTable &table) {
  const std::string where = codes.file->path().string() + ": " + printable(layer);
  const Json &own = jsonMember(settings, layer);
  const auto setting = [&](const std::string &key) {
    const Json &value = jsonMember(own.contains(key) ? own : settings, key);
    if (!value.is_number_unsigned() || value > 1 << 16)
      fail("{} is quantised, but config.json has no valid quantization.{}", where, key);
    return value.get<int>();
  };
  const auto companion = [&](const char *suffix) -> const Entry & {
    const auto found = entries.find(layer + suffix);
    if (found == entries.end() || found->second.packed || !found->second.tensor.format.isFloat())
      fail("{} is quantised, but has no float tensor {}", where, suffix);
    return found->second;
  };
  const Entry &scales = companion(".scales"), &biases = companion(".biases");

  TensorInfo tensor = codes.tensor;
  const Format format{Encoding::Affine, setting("bits"), setting("group_size"),
                      scales.tensor.format.encoding};
  if (!format.isSupported())
    fail("{} has {} bits in groups of {}; 2 to 8 bits in groups of 32, 64 or 128 are supported",
         where, format.bits, format.group);
  const int64_t groups = scales.tensor.columns();
  std::vector<int64_t> expected = scales.tensor.shape;
  if (!expected.empty())
    expected.back() = groups * format.blockBytes() / 4;
  if (expected.empty() || tensor.shape != expected || biases.tensor.shape != scales.tensor.shape ||
      biases.tensor.format != scales.tensor.format)
    fail("{}: weight {}, {} scales {} and {} biases {} do not fit {} bits in groups of {}", where,
         shapeText(tensor.shape), scales.tensor.format.name(), shapeText(scales.tensor.shape),
         biases.tensor.format.name(), shapeText(biases.tensor.shape), format.bits, format.group);
  tensor.shape.back() = groups * format.group;
  tensor.format = format;
  tensor.bytes += scales.tensor.bytes + biases.tensor.bytes;
  table.add(std::move(tensor),
            {{codes.data, scales.data, biases.data},
             format.rowBytes(groups * format.group),
             scales.tensor.format.rowBytes(groups)},
            codes.file->path());
}

std::vector<std::string> findShards(const Path &folder) {
  std::set<std::string> present, indexed;
  std::error_code error;
  for (const auto &file : std::filesystem::directory_iterator(folder, error))
    present.insert(file.path().filename());
  if (error)
    fail("cannot read {}: {}", folder.string(), error.message());
  if (present.contains(std::string(SafetensorsIndex)))
    indexed = readShardIndex(folder / SafetensorsIndex);
  std::vector<std::string> shards = chooseShards(present, indexed, folder);
  if (!indexed.empty() && !std::ranges::equal(shards, indexed))
    note("warning: {} is stale: it names files that are not there, so the folder's own are used",
         (folder / SafetensorsIndex).string());
  return shards;
}

} // namespace

std::set<std::string> readShardIndex(const Path &index) {
  const Json json = readJsonFile(index);
  std::set<std::string> files;
  for (const Json &file : jsonMember(json, "weight_map"))
    if (file.is_string())
      files.insert(file.get<std::string>());
  return files;
}

std::vector<std::string> chooseShards(const std::set<std::string> &present,
                                      const std::set<std::string> &indexed, const Path &place) {
  // The index only picks among the files that are there, so it cannot lead out of the folder.
  const auto absent = std::find_if(indexed.begin(), indexed.end(), [&](const std::string &name) {
    return !present.contains(name);
  });
  if (!indexed.empty() && absent == indexed.end())
    return {indexed.begin(), indexed.end()};

  std::vector<std::string> shards;
  for (const std::string_view prefix : {"model.safetensors", "model", ""})
    if (shards.empty())
      for (const std::string &name : present)
        if (name.starts_with(prefix) && name.ends_with(".safetensors") && !name.starts_with('.') &&
            name.find('/') == std::string::npos)
          shards.push_back(name);
  const auto missing = [&](std::string_view name) {
    fail("{}: the shard {} is missing", place.string(), printable(name));
  };
  if (!indexed.empty() &&
      std::includes(indexed.begin(), indexed.end(), shards.begin(), shards.end()))
    missing(*absent);
  for (const std::string &name : shards)
    if (const std::optional<ShardName> shard = ShardName::parse(name))
      for (int number = 1; number <= shard->count; ++number)
        if (!present.contains(shard->sibling(number)))
          missing(shard->sibling(number));
  if (shards.empty())
    fail("{} has no .safetensors file{}", place.string(),
         present.contains("pytorch_model.bin") ? "; PyTorch's .bin files are not supported" : "");
  return shards;
}

void checkQuantization(const Json &config, const Path &place) { quantization(config, place); }

void readSafetensors(const Path &folder, const Json &config, TensorTable &table) {
  const Json &settings = quantization(config, folder);
  Entries entries;
  for (const std::string &shard : findShards(folder))
    readEntries(table.files.emplace_back(folder / shard), entries);

  std::set<std::string> companions;
  for (const auto &[name, entry] : entries)
    if (entry.packed) {
      const std::string layer = affineLayer(name);
      addAffine(entry, layer, entries, settings, table);
      companions.insert({layer + ".scales", layer + ".biases"});
    }
  for (const auto &[name, entry] : entries)
    if (!entry.packed && !companions.contains(name))
      table.add(entry.tensor, {{entry.data}, entry.tensor.format.rowBytes(entry.tensor.columns())},
                entry.file->path());
  stackExperts(table, folder);
}

std::string affineLayer(const std::string &tensor) {
  return tensor.ends_with(".weight") ? tensor.substr(0, tensor.rfind('.')) : tensor;
}

} // namespace mlxcel
