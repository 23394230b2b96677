#include "runtime/checkpoint/TensorTable.h"

#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>

namespace mlxcel {

void TensorTable::add(TensorInfo tensor, StoredRows stored, const Path &file) {
  if (!indices.emplace(tensor.name, tensors.size()).second)
    fail("{}: the checkpoint holds the tensor {} twice", file.string(), printable(tensor.name));
  tensors.push_back(std::move(tensor));
  rows.push_back(stored);
}

StoredRows TensorTable::keep(SplitMatrix matrix) {
  const SplitMatrix &kept = splits.emplace_back(std::move(matrix));
  return {{kept.codes, &kept}, kept.extents.front().size() / (kept.matrices * kept.rows)};
}

std::string shapeText(const std::vector<int64_t> &shape) {
  std::string text;
  for (const int64_t size : shape)
    text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

void checkShape(const TensorInfo &tensor, const Path &file) {
  constexpr int64_t MaxValues = int64_t{1} << 44;
  int64_t values = 1;
  for (const int64_t size : tensor.shape) {
    if (size < 0 || size > MaxValues / values)
      fail("{}: {} has the impossible shape {}", file.string(), printable(tensor.name),
           shapeText(tensor.shape));
    values *= std::max<int64_t>(size, 1);
  }
}

const std::byte *checkedData(const TensorInfo &tensor, const MappedFile &file, uint64_t dataStart,
                             uint64_t offset) {
  const uint64_t size = file.size();
  if (dataStart > size || offset > size - dataStart || tensor.bytes > size - dataStart - offset)
    fail("{} is cut off or damaged: it has {} bytes, and {} lies past its end",
         file.path().string(), size, printable(tensor.name));
  return file.data() + dataStart + offset;
}

std::optional<ShardName> ShardName::parse(std::string_view name) {
  constexpr size_t Length = std::string_view("-00002-of-00005").size();
  const size_t dot = name.rfind('.');
  if (dot == std::string_view::npos || dot < Length)
    return std::nullopt;
  ShardName shard{std::string(name.substr(0, dot - Length)), std::string(name.substr(dot))};
  const char *numbers = name.data() + dot - Length;
  std::from_chars(numbers + 1, numbers + 6, shard.number);
  std::from_chars(numbers + 10, numbers + 15, shard.count);
  if (shard.number < 0 || shard.number > shard.count || shard.sibling(shard.number) != name)
    return std::nullopt;
  return shard;
}

std::string ShardName::sibling(int shard) const {
  return fmt::format("{}-{:05}-of-{:05}{}", stem, shard, count, extension);
}

} // namespace mlxcel
