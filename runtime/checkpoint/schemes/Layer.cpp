#include "runtime/checkpoint/schemes/Layer.h"

#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace mlxcel {
namespace {

/// A float holds every column's number, and products of two sizes do not overflow.
constexpr int64_t MaxSize = 1 << 24;

int64_t product(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

int64_t blocksOf(int64_t size, int64_t block) { return (size + block - 1) / block; }

} // namespace

std::optional<Format> ListedTensor::format() const { return Format::parse(lowerCase(type)); }

std::string ListedTensor::describe() const {
  return fmt::format("{} {} {}", printable(name), type, shapeText(shape));
}

Layer::Layer(ListedTensor &codes, std::string stem, ListedTensors &listed, const Scheme &scheme,
             TensorTable &table)
    : codes(codes), scheme(scheme), stem(std::move(stem)), listed(listed), table(table) {
  codes.isTaken = true;
  matrix = {.name = printable(codes.name), .codes = codes.data.data(), .extents = {codes.data}};
  if (codes.shape.size() < 2 || codes.data.empty())
    refuse(fmt::format("its shape is {}, which is no matrix's", shapeText(codes.shape)));
  matrix.matrices = product(stack());
}

std::vector<int64_t> Layer::stack() const { return {codes.shape.begin(), codes.shape.end() - 2}; }

std::string_view Layer::typeOf(std::string_view suffix) const {
  const auto found = listed.find(stem + std::string(suffix));
  return found == listed.end() ? std::string_view() : found->second.type;
}

const ListedTensor *Layer::find(std::initializer_list<std::string_view> suffixes) {
  for (const std::string_view suffix : suffixes)
    if (const auto found = listed.find(stem + std::string(suffix)); found != listed.end()) {
      found->second.isTaken = true;
      matrix.extents.push_back(found->second.data);
      return &found->second;
    }
  return nullptr;
}

const ListedTensor &Layer::get(std::initializer_list<std::string_view> suffixes,
                               std::string_view type) {
  const ListedTensor *tensor = find(suffixes);
  const bool isFloat = tensor && tensor->format().value_or(Format{Encoding::I64}).isFloat();
  if (!tensor || (type == "float" ? !isFloat : tensor->type != type))
    refuse(fmt::format("it has no {} tensor {}{}{}", type, printable(stem), *suffixes.begin(),
                       tensor ? ", but " + tensor->describe() : ""));
  return *tensor;
}

void Layer::setSize(int64_t rows, int64_t columns) {
  if (std::max(rows, columns) > MaxSize || columns == 0 || columns % ChunkWeights)
    refuse(fmt::format("it has {} rows of {} weights; a row must be a multiple of {}, and neither "
                       "over {}",
                       rows, columns, ChunkWeights, MaxSize));
  matrix.rows = rows;
  matrix.columns = columns;
}

int64_t Layer::blockSize(int64_t size, int64_t blocks, const ListedTensor &numbers) const {
  if (blocks == 1 || blocks == size)
    return size / blocks;
  const auto fits = [&](int64_t block) { return blocksOf(size, block) == blocks; };
  if (std::ranges::count_if(scheme.blockSizes, fits) != 1)
    refuse(fmt::format("no one group_size of config.json cuts {} into the {} parts of {}", size,
                       blocks, numbers.describe()));
  return *std::ranges::find_if(scheme.blockSizes, fits);
}

BlockNumbers Layer::byBlock(const ListedTensor &numbers) const {
  BlockNumbers grid{numbers.data.data(), numbers.bits, matrix.rows, matrix.columns};
  if (product(numbers.shape) == 1)
    return grid;
  std::vector<int64_t> sizes = stack();
  const size_t depth = sizes.size();
  if (numbers.shape.size() < depth || numbers.shape.size() > depth + 2 ||
      !std::equal(sizes.begin(), sizes.end(), numbers.shape.begin()))
    refuseShape(numbers);
  sizes = numbers.shape;
  sizes.resize(depth + 2, 1);
  grid.blockRows = blockSize(matrix.rows, sizes[depth], numbers);
  grid.blockColumns = blockSize(matrix.columns, sizes[depth + 1], numbers);
  grid.streamStride = sizes[depth + 1] * numbers.bits / 8;
  grid.matrixStride = sizes[depth] * grid.streamStride;
  return grid;
}

BlockNumbers Layer::byGroup(const ListedTensor &numbers, int64_t columns) const {
  std::vector<int64_t> expected = stack();
  expected.insert(expected.end(), {matrix.rows, blocksOf(matrix.columns, columns)});
  if (numbers.shape != expected)
    refuseShape(numbers);
  const int64_t rowBytes = expected.back() * numbers.bits / 8;
  return {.data = numbers.data.data(),
          .bits = numbers.bits,
          .blockColumns = columns,
          .streamStride = rowBytes,
          .matrixStride = matrix.rows * rowBytes};
}

Format Layer::grouped(Encoding encoding, int bits, const ListedTensor &scales) const {
  const Format format{encoding, bits, largestGroup(matrix.columns, matrix.scales.blockColumns),
                      scales.format().value_or(Format()).encoding};
  if (!format.isSupported())
    refuse(fmt::format("it has {} bits in groups of {}; 2 to 8 bits in groups of a multiple of {} "
                       "are supported",
                       bits, matrix.scales.blockColumns, ChunkWeights));
  return format;
}

void Layer::setFactor(const ListedTensor &factor) {
  matrix.factor = byBlock(factor);
  matrix.factorType = factor.format().value_or(Format()).encoding;
  if (matrix.factor.blockRows != matrix.rows || matrix.factor.blockColumns != matrix.columns)
    refuseShape(factor);
}

void Layer::orderColumns(const ListedTensor &groupOfColumn, bool mayBeShuffled) {
  if (groupOfColumn.type != "I32" || groupOfColumn.shape != std::vector{matrix.columns})
    refuseShape(groupOfColumn);
  matrix.groupOfColumn = groupOfColumn.data.data();
  if (!mayBeShuffled)
    return;
  std::vector<int32_t> groups(matrix.columns);
  std::memcpy(groups.data(), matrix.groupOfColumn, groupOfColumn.data.size());
  if (std::ranges::is_sorted(groups))
    return;
  std::vector<float> order(groups.size());
  std::iota(order.begin(), order.end(), 0.0F);
  std::ranges::sort(order, {},
                    [&](float column) { return std::pair(groups[size_t(column)], column); });

  const auto [kept, isNew] =
      table.columnOrders.emplace(std::move(order), stem + std::string(ColumnOrderSuffix));
  matrix.columnOrder = kept->first;
  columnOrder = kept->second;
  const std::span bytes = std::as_bytes(matrix.columnOrder);
  if (isNew)
    table.add({columnOrder, {matrix.columns}, {Encoding::F32}, bytes.size()},
              {{bytes.data()}, bytes.size()}, codes.file->path());
}

void Layer::finish(const std::string &name, const Format &format) {
  TensorInfo tensor{name, stack(), format, 0, columnOrder};
  tensor.shape.insert(tensor.shape.end(), {matrix.rows, matrix.columns});
  checkShape(tensor, codes.file->path());
  for (const std::span<const std::byte> extent : matrix.extents)
    tensor.bytes += extent.size();
  table.add(std::move(tensor), table.keep(std::move(matrix)), codes.file->path());
}

void Layer::refuse(std::string_view why) const {
  fail("{}: {} is quantised, but {}", codes.file->path().string(), printable(codes.name), why);
}

void Layer::refuseShape(const ListedTensor &tensor) const {
  refuse(fmt::format("{} does not fit its {} codes of shape {}", tensor.describe(), codes.type,
                     shapeText(codes.shape)));
}

} // namespace mlxcel
