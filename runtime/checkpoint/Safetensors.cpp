#include "runtime/checkpoint/Safetensors.h"

#include "runtime/checkpoint/StackExperts.h"
#include "runtime/checkpoint/schemes/Layer.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cstring>

namespace mlxcel {
namespace {

constexpr uint64_t MaxHeaderBytes = 100'000'000; // The format's own limit.
constexpr size_t MaxDimensions = 8;

int bitsOfType(std::string_view type) {
  static const std::map<std::string_view, int> Bits{
      {"F32", 32}, {"F16", 16}, {"BF16", 16}, {"F8_E4M3", 8}, {"I64", 64},
      {"I32", 32}, {"U32", 32}, {"I8", 8},    {"U8", 8},      {"BOOL", 8}};
  const auto found = Bits.find(type);
  return found == Bits.end() ? 0 : found->second;
}

[[noreturn]] void refuseType(const ListedTensor &tensor) {
  fail("{}: {} has the type {}, which is not supported", tensor.file->path().string(),
       printable(tensor.name), printable(tensor.type));
}

ListedTensor readEntry(const std::string &name, const Json &listed, const MappedFile &file,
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

  TensorInfo tensor{name, shape.get<std::vector<int64_t>>()};
  checkShape(tensor, file.path());
  ListedTensor entry{
      .name = name, .type = type.get<std::string>(), .shape = tensor.shape, .file = &file};
  entry.bits = bitsOfType(entry.type);
  if (!entry.bits)
    refuseType(entry);
  tensor.bytes = tensor.rows() * tensor.columns() * entry.bits / 8;
  const auto begin = offsets[0].get<uint64_t>(), end = offsets[1].get<uint64_t>();
  if (end < begin || end - begin != tensor.bytes)
    fail("{} is damaged: {} of shape {} needs {} bytes, but lies from {} to {}",
         file.path().string(), printable(name), shapeText(tensor.shape), tensor.bytes, begin, end);
  entry.data = {checkedData(tensor, file, dataStart, begin), tensor.bytes};
  return entry;
}

void readEntries(const MappedFile &file, ListedTensors &entries) {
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

/// If a tensor's name and type are those of a quantised layer's codes, reads that layer.
void readLayer(ListedTensor &codes, ListedTensors &listed, const Scheme &scheme,
               TensorTable &table) {
  const std::string &name = codes.name, &type = codes.type;
  const auto read = [&](void (*reader)(Layer &), std::string_view suffix) {
    Layer layer(codes, name.substr(0, name.size() - suffix.size()), listed, scheme, table);
    reader(layer);
  };
  const bool isWeight = name.ends_with(".weight") || listed.contains(name + "_scale") ||
                        listed.contains(name + "_scale_inv");
  if (type == "U32") {
    read(readMlx, name.ends_with(".weight") ? ".weight" : "");
  } else if (type == "I32" && name.ends_with(".qweight")) {
    read(readGptqOrAwq, ".qweight");
  } else if ((type == "I32" || type == "U8") && name.ends_with("_packed")) {
    read(type == "I32" ? readPackedIntegers : readFp4, "_packed");
  } else if (type == "U8" && name.ends_with("_blocks") && codes.shape.size() > 2) {
    // Its last dimension is a block's bytes.
    codes.shape.end()[-2] *= codes.shape.back();
    codes.shape.pop_back();
    read(readFp4, "_blocks");
  } else if (isWeight && codes.bits == 8 && type != "BOOL") {
    read(type == "U8" ? readFp4 : readScaledBytes, "");
  }
}

/// For quantising activations and the KV cache, which is not done by a checkpoint's scales.
bool isActivationScale(std::string_view name) {
  return std::ranges::any_of(std::array{"input_scale", "input_global_scale", "input_zero_point",
                                        "input_scale_ub", "activation_scale", ".output_scale",
                                        ".q_scale", ".k_scale", ".v_scale", ".kv_scale",
                                        ".prob_scale", ".k_zero_point", ".v_zero_point"},
                             [&](const char *suffix) { return name.ends_with(suffix); });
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

void readSafetensors(const Path &folder, const Json &config, TensorTable &table) {
  const Scheme scheme = readScheme(config, folder, folder);
  ListedTensors listed;
  for (const std::string &shard : findShards(folder))
    readEntries(table.files.emplace_back(folder / shard), listed);

  for (auto &[name, tensor] : listed)
    readLayer(tensor, listed, scheme, table);
  const bool isQuantized = !table.splits.empty();
  for (const auto &[name, tensor] : listed) {
    // No op reads flags. Where a file has some, they only repeat what its other tensors say.
    if (tensor.isTaken || tensor.type == "BOOL" || (isQuantized && isActivationScale(name)))
      continue;
    const std::optional<Format> format = tensor.format();
    if (!format)
      refuseType(tensor);
    table.add({name, tensor.shape, *format, tensor.data.size()},
              {{tensor.data.data()}, format->rowBytes(tensor.columns())}, tensor.file->path());
  }
  stackExperts(table, folder);
  joinShards(table, folder);
}

std::string layerOf(const std::string &tensor) {
  return tensor.ends_with(".weight") ? tensor.substr(0, tensor.rfind('.')) : tensor;
}

} // namespace mlxcel
