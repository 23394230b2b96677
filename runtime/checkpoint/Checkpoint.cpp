#include "runtime/checkpoint/Checkpoint.h"

#include "runtime/checkpoint/Gguf.h"
#include "runtime/checkpoint/Safetensors.h"
#include "runtime/support/Digest.h"
#include "runtime/support/Error.h"

#include <nlohmann/json.hpp>

#include <mutex>

namespace mlxcel {

int64_t TensorInfo::rows() const {
  int64_t product = 1;
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis)
    product *= shape[axis];
  return product;
}

struct Checkpoint::Contents {
  Path path;
  Json config = Json::object();
  std::optional<MappedFile> ggufFile;
  std::optional<GgufFile> gguf;

  const TensorTable &table() {
    const std::scoped_lock lock(mutex);
    if (!loaded) {
      auto fresh = std::make_unique<TensorTable>();
      gguf ? gguf->readTensors(*fresh) : readSafetensors(path, config, *fresh);
      loaded = std::move(fresh);
    }
    return *loaded;
  }

  void forEachFile(const auto &visit) {
    if (ggufFile)
      visit(*ggufFile);
    std::ranges::for_each(table().files, visit);
  }

private:
  std::mutex mutex;
  std::unique_ptr<TensorTable> loaded;
};

Checkpoint::Checkpoint(const Path &path) : contents(std::make_unique<Contents>()) {
  std::error_code ignored; // Mapping the file reports the cause.
  if (!std::filesystem::is_directory(path, ignored)) {
    contents->path = GgufFile::firstShard(path);
    contents->gguf.emplace(contents->ggufFile.emplace(contents->path), contents->config);
    return;
  }
  contents->path = path;
  if (const Path file = path / "config.json"; std::filesystem::exists(file, ignored)) {
    contents->config = readJsonFile(file);
    if (!contents->config.is_object())
      fail("{} does not hold a JSON object", file.string());
  }
}

Checkpoint::~Checkpoint() = default;

const Path &Checkpoint::path() const { return contents->path; }
bool Checkpoint::isGguf() const { return contents->gguf.has_value(); }
const Json &Checkpoint::config() const { return contents->config; }

std::vector<std::string_view> Checkpoint::strings(std::string_view ggufKey) const {
  return isGguf() ? contents->gguf->strings(ggufKey) : std::vector<std::string_view>();
}

std::vector<double> Checkpoint::numbers(std::string_view ggufKey) const {
  return isGguf() ? contents->gguf->numbers(ggufKey) : std::vector<double>();
}

const std::vector<TensorInfo> &Checkpoint::tensors() const { return contents->table().tensors; }

const TensorInfo *Checkpoint::find(std::string_view name) const {
  const TensorTable &table = contents->table();
  const auto found = table.indices.find(name);
  return found == table.indices.end() ? nullptr : &table.tensors[found->second];
}

StoredRows Checkpoint::map(const TensorInfo &tensor) const {
  const TensorTable &table = contents->table();
  return table.rows[table.indices.at(tensor.name)];
}

void Checkpoint::release(const TensorInfo &tensor, int64_t firstRow, int64_t rows) const {
  // Dropping pages outside the mapping would zero someone else's memory.
  if (firstRow < 0 || rows < 0 || rows > tensor.rows() - firstRow)
    fail("{} has no rows {} to {}", tensor.name, firstRow, firstRow + rows);
  const StoredRows stored = map(tensor);
  const bool isOwnMemory = tensor.name.ends_with(ColumnOrderSuffix);
  stored.forEachRun(firstRow, rows, [&](int64_t row, int64_t count) {
    if (const StoredRow first = stored[row]; first.split)
      first.split->release(first.index, count);
    else if (!isOwnMemory)
      MappedFile::release(first.data, count * stored.dataStride);
  });
}

void Checkpoint::dropFromPageCache() const {
  contents->forEachFile([](const MappedFile &file) { file.dropFromPageCache(); });
}

std::vector<Path> Checkpoint::weightFiles() const {
  std::vector<Path> paths;
  contents->forEachFile([&](const MappedFile &file) { paths.push_back(file.path()); });
  return paths;
}

Path Checkpoint::touchedFile() const {
  Path touched;
  contents->forEachFile([&](const MappedFile &file) {
    if (file.isTouched())
      touched = file.path();
  });
  return touched;
}

std::vector<float> Checkpoint::readFloats(const TensorInfo &tensor) const {
  std::vector<float> values(tensor.rows() * tensor.columns());
  dequantize(tensor.format, map(tensor), 0, tensor.rows(), tensor.columns(), values.data());
  return values;
}

std::string Checkpoint::fingerprint() const {
  std::string listing;
  for (const TensorInfo &tensor : tensors())
    listing += fmt::format("{}:{} {} {}{}\n", tensor.name.size(), tensor.name,
                           shapeText(tensor.shape), tensor.format.name(), tensor.columnOrder);
  return digest({dumpJsonFile(config()), listing});
}

} // namespace mlxcel
