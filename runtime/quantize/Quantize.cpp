#include "runtime/quantize/Quantize.h"

#include "catalog/WeightRoles.h"
#include "runtime/checkpoint/Gguf.h"
#include "runtime/checkpoint/Safetensors.h"
#include "runtime/hub/HubReference.h"
#include "runtime/quantize/RowQuantizer.h"
#include "runtime/support/Error.h"
#include "runtime/support/OutputFile.h"
#include "runtime/support/Parallel.h"
#include "runtime/support/Progress.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>

#include <cmath>

namespace mlxcel {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t Alignment = 32;

/// A tensor of the copy. Offsets count from the end of the header.
struct Placement {
  const TensorInfo *source;
  Format format;
  uint64_t data = 0, scales = 0, biases = 0;
};

struct FileLayout {
  std::string header;
  std::vector<Placement> tensors;
  uint64_t dataBytes = 0;
};

uint64_t aligned(uint64_t offset) { return (offset + Alignment - 1) / Alignment * Alignment; }

template <typename T>
void append(std::string &bytes, T value) {
  bytes.append(reinterpret_cast<const char *>(&value), sizeof value);
}

Format chooseFormat(const TensorInfo &tensor, int bits, bool gguf) {
  const WeightRole role = weightRoleOf(tensor.name);
  // Vectors and convolutions are too small to matter, and an error in a router changes the experts.
  if (!tensor.format.isFloat() || tensor.shape.size() < 2 || tensor.rows() < 2 ||
      tensor.columns() % ChunkWeights != 0 || role == WeightRole::Exact)
    return tensor.format;
  const auto with = [&](int affineBits, Encoding inGguf) -> Format {
    if (gguf)
      return {inGguf};
    return {Encoding::Affine, affineBits, tensor.columns() % 64 == 0 ? 64 : 32, Encoding::F16};
  };
  // Where more bits lower the perplexity most for their bytes. The values gain by far the most.
  if (bits == 8 || role == WeightRole::Values)
    return with(8, Encoding::Q8_0);
  if (role == WeightRole::Vocabulary)
    return with(6, Encoding::Q8_0);
  if (role == WeightRole::Keys || role == WeightRole::FeedForwardOutput)
    return with(6, Encoding::Q5_1);
  if (role == WeightRole::MixerOutput)
    return with(5, Encoding::Q5_1);
  return with(4, Encoding::Q4_1);
}

FileLayout layOutGguf(const Checkpoint &checkpoint, int bits) {
  const MappedFile file(checkpoint.path());
  Json config;
  auto entries = GgufFile(file, config).entries();
  std::erase_if(entries, [](const auto &entry) {
    return entry.first.starts_with("split.") || entry.first == "general.alignment" ||
           entry.first == "general.file_type";
  });
  FileLayout layout{"GGUF"};
  append<uint32_t>(layout.header, 3);
  append<uint64_t>(layout.header, checkpoint.tensors().size());
  append<uint64_t>(layout.header, entries.size());
  for (const auto &[key, bytes] : entries)
    layout.header += bytes;
  for (const TensorInfo &tensor : checkpoint.tensors()) {
    const Format format = chooseFormat(tensor, bits, true);
    append<uint64_t>(layout.header, tensor.name.size());
    layout.header += tensor.name;
    append<uint32_t>(layout.header, tensor.shape.size());
    for (auto size = tensor.shape.rbegin(); size != tensor.shape.rend(); ++size)
      append(layout.header, *size);
    append(layout.header, format.ggufType());
    append(layout.header, layout.dataBytes);
    layout.tensors.push_back({&tensor, format, layout.dataBytes});
    layout.dataBytes += aligned(tensor.rows() * format.rowBytes(tensor.columns()));
  }
  layout.header.resize(aligned(layout.header.size()));
  return layout;
}

/// Also fills in the `quantization` object of config.json.
FileLayout layOutSafetensors(const Checkpoint &checkpoint, int bits, Json &settings) {
  FileLayout layout;
  std::string entries;
  const auto place = [&](const std::string &name, Format format, std::vector<int64_t> shape,
                         bool packed) {
    const TensorInfo stored{name, std::move(shape)};
    const uint64_t begin = layout.dataBytes;
    layout.dataBytes += stored.rows() * format.rowBytes(stored.columns());
    const Json entry{{"dtype", packed ? "U32" : upperCase(format.name())},
                     {"shape", stored.shape},
                     {"data_offsets", {begin, layout.dataBytes}}};
    entries += fmt::format("{}{}:{}", entries.empty() ? "" : ",", Json(name).dump(), entry.dump());
    return begin;
  };
  settings = {{"group_size", 64}, {"bits", bits}, {"mode", "affine"}};
  // The format allows no gaps, so only their order can keep the float tensors aligned.
  std::vector<const TensorInfo *> order;
  for (const bool early : {true, false})
    for (const TensorInfo &tensor : checkpoint.tensors())
      if (early ==
          (chooseFormat(tensor, bits, false) == tensor.format && tensor.bytes % Alignment == 0))
        order.push_back(&tensor);
  for (const TensorInfo *tensor : order) {
    const Format format = chooseFormat(*tensor, bits, false);
    Placement &placed = layout.tensors.emplace_back(Placement{tensor, format});
    if (format == tensor->format) {
      placed.data = place(tensor->name, format, tensor->shape, false);
      continue;
    }
    const std::string layer = layerOf(tensor->name);
    std::vector<int64_t> words = tensor->shape, groups = tensor->shape;
    words.back() = tensor->columns() * format.bits / 32;
    groups.back() /= format.group;
    placed.data = place(tensor->name, {Encoding::F32}, words, true);
    placed.scales = place(layer + ".scales", {format.scales}, groups, false);
    placed.biases = place(layer + ".biases", {format.scales}, groups, false);
    if (format.bits != bits || format.group != 64)
      settings[layer] = {{"group_size", format.group}, {"bits", format.bits}};
  }
  std::string json = "{" + entries + "}";
  json.resize(aligned(sizeof(uint64_t) + json.size()) - sizeof(uint64_t), ' ');
  append<uint64_t>(layout.header, json.size());
  layout.header += json;
  return layout;
}

void writeRows(const Checkpoint &checkpoint, const Placement &placed, int64_t first, int64_t count,
               OutputFile &output, uint64_t dataStart) {
  const TensorInfo &tensor = *placed.source;
  const StoredRows stored = checkpoint.map(tensor);
  EncodedRows rows;
  if (placed.format == tensor.format) {
    rows.data.assign(reinterpret_cast<const char *>(stored[first].data), count * stored.dataStride);
  } else {
    std::vector<float> values(count * tensor.columns());
    dequantize(tensor.format, stored, first, count, tensor.columns(), values.data());
    for (const float value : values)
      if (!(std::abs(value) <= 65504))
        fail("cannot quantise {}: it holds the value {}", printable(tensor.name), value);
    quantizeRow(placed.format, values, rows);
  }
  checkpoint.release(tensor, first, count);
  output.write(dataStart + placed.data + first * (rows.data.size() / count), rows.data);
  output.write(dataStart + placed.scales + first * (rows.scales.size() / count), rows.scales);
  output.write(dataStart + placed.biases + first * (rows.biases.size() / count), rows.biases);
}

void writeFile(const Checkpoint &checkpoint, const FileLayout &layout, std::string_view mode,
               const Path &path) {
  OutputFile output(path);
  requireDiskSpace(path.parent_path(), layout.dataBytes);
  Progress progress(fmt::format("Quantising to {}", mode), layout.dataBytes);
  output.write(0, layout.header);
  output.resize(layout.header.size() + layout.dataBytes);
  for (const Placement &placed : layout.tensors) {
    if (placed.source->bytes == 0)
      continue;
    const int64_t rows = placed.source->rows();
    const int64_t step = std::max<int64_t>(1, (1 << 17) / placed.source->columns());
    const auto write = [&](int64_t first, int64_t count) {
      writeRows(checkpoint, placed, first, count, output, layout.header.size());
    };
    parallelFor((rows + step - 1) / step, [&](size_t piece) {
      const int64_t first = static_cast<int64_t>(piece) * step;
      checkpoint.map(*placed.source).forEachRun(first, std::min(step, rows - first), write);
    });
    progress.update(placed.data);
  }
  output.flush();
}

void writeFolder(const Checkpoint &checkpoint, int bits, std::string_view mode,
                 const Path &folder) {
  Json config = checkpoint.config();
  const FileLayout layout = layOutSafetensors(checkpoint, bits, config["quantization"]);
  writeFile(checkpoint, layout, mode, folder / "model.safetensors");
  const auto copy = [&](std::string_view name) {
    if (fs::exists(checkpoint.path() / name))
      publishFile(folder / name, readFile(checkpoint.path() / name));
  };
  std::ranges::for_each(DescriptionFiles, copy);
  std::ranges::for_each(ImageSettingsFiles, copy);
  publishFile(folder / "config.json", dumpJsonFile(config));
}

} // namespace

void checkQuantizable(const Checkpoint &checkpoint, std::string_view mode) {
  if (mode != "q8" && mode != "q4")
    fail("cannot quantise to `{}`: the choices are q8 and q4", mode);
  for (const TensorInfo &tensor : checkpoint.tensors())
    if (tensor.format.blockWeights() > 1)
      fail("{} is already quantised ({} is {}); only a float checkpoint can be quantised",
           checkpoint.path().string(), printable(tensor.name), tensor.format.name());
}

Path quantizedPath(const Checkpoint &original, const Path &outputFolder) {
  return original.isGguf() ? outputFolder / "model.gguf" : outputFolder;
}

Path quantizeCheckpoint(const Checkpoint &checkpoint, std::string_view mode,
                        const Path &outputFolder) {
  checkQuantizable(checkpoint, mode);
  const Path partial = outputFolder.native() + ".partial";
  const int bits = mode == "q8" ? 8 : 4;
  std::error_code ignored;
  fs::remove_all(partial, ignored); // What a killed run left.
  try {
    if (checkpoint.isGguf())
      writeFile(checkpoint, layOutGguf(checkpoint, bits), mode, quantizedPath(checkpoint, partial));
    else
      writeFolder(checkpoint, bits, mode, partial);
    fs::rename(partial, outputFolder);
  } catch (...) {
    fs::remove_all(partial, ignored);
    throw;
  }
  return quantizedPath(checkpoint, outputFolder);
}

} // namespace mlxcel
