#include "runtime/checkpoint/Gguf.h"

#include "runtime/checkpoint/schemes/GgufNvfp4.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>

#include <bit>

namespace mlxcel {
namespace {

constexpr uint64_t MaxHeaderBytes = 256 << 20;
constexpr uint64_t MaxKeys = 1 << 14;
constexpr uint64_t MaxTensors = 1 << 20;
constexpr uint64_t MaxArrayLength = 1 << 24;
constexpr uint64_t MaxConfigValues = 1 << 20;
constexpr uint32_t MaxDimensions = 4;
constexpr int MaxArrayDepth = 8;

enum class Type : uint32_t { U8, I8, U16, I16, U32, I32, F32, Bool, String, Array, U64, I64, F64 };

class CutOff : public Error {
public:
  using Error::Error;
};

/// Reads through a header, never past its end.
class Cursor {
public:
  Cursor(const MappedFile &file, size_t offset) : file(file), at(offset) {}

  size_t offset() const { return at; }

  [[noreturn]] void damaged(std::string_view what) const { throw Error(complaint(what)); }

  std::string_view take(uint64_t bytes) {
    if (bytes > file.size() - at)
      throw CutOff(complaint("the header runs past the end of the file"));
    if (at + bytes > MaxHeaderBytes)
      damaged("the header is over 256 MiB");
    return file.text().substr(std::exchange(at, at + bytes), bytes);
  }

  template <typename T>
  T read() {
    T value;
    take(sizeof value).copy(reinterpret_cast<char *>(&value), sizeof value);
    return value;
  }

  uint64_t count(uint64_t limit, std::string_view things) {
    const auto value = read<uint64_t>();
    if (value > limit)
      damaged(fmt::format("it claims {} {}, and the limit is {}", value, things, limit));
    return value;
  }

  std::string_view string() { return take(read<uint64_t>()); }

  Json scalar(Type type) {
    switch (type) {
      // clang-format off
    case Type::U8:     return read<uint8_t>();
    case Type::I8:     return read<int8_t>();
    case Type::U16:    return read<uint16_t>();
    case Type::I16:    return read<int16_t>();
    case Type::U32:    return read<uint32_t>();
    case Type::I32:    return read<int32_t>();
    case Type::U64:    return read<uint64_t>();
    case Type::I64:    return read<int64_t>();
    case Type::F32:    return read<float>();
    case Type::F64:    return read<double>();
    case Type::Bool:   return read<uint8_t>() != 0;
    case Type::String: return std::string(string());
      // clang-format on
    default:
      damaged(fmt::format("a value has the unknown type {}", static_cast<uint32_t>(type)));
    }
  }

  void skip(Type type, uint64_t values, int depth = 0) {
    if (depth == MaxArrayDepth)
      damaged("arrays are nested too deeply");
    if (type == Type::String) {
      while (values-- > 0)
        string();
    } else if (type == Type::Array) {
      while (values-- > 0) {
        const auto element = read<Type>();
        skip(element, count(MaxArrayLength, "array elements"), depth + 1);
      }
    } else if (values > 0) {
      const size_t start = at;
      scalar(type);
      take((values - 1) * (at - start));
    }
  }

private:
  std::string complaint(std::string_view what) const {
    return fmt::format("{} is cut off or damaged: {}, at byte {}", file.path().string(), what, at);
  }

  const MappedFile &file;
  size_t at;
};

std::string unsupportedTypeName(uint32_t type) {
  static const std::map<uint32_t, std::string_view> Names{
      {9, "Q8_1"},      {15, "Q8_K"},  {24, "I8"},       {25, "I16"},
      {26, "I32"},      {28, "F64"},   {31, "Q4_0_4_4"}, {32, "Q4_0_4_8"},
      {33, "Q4_0_8_8"}, {34, "TQ1_0"}, {35, "TQ2_0"},    {41, "Q1_0"}};
  const auto found = Names.find(type);
  return found == Names.end() ? fmt::format("number {}", type) : std::string(found->second);
}

void checkSignature(const MappedFile &file, Cursor &cursor) {
  refuseLfsPointer(file.text(), file.path());
  if (!file.text().starts_with("GGUF"))
    fail("{} is not a GGUF file: it {}", file.path().string(),
         file.size() == 0 ? "is empty" : "starts with " + printable(file.text().substr(0, 8)));
  cursor.take(4);
  const auto version = cursor.read<uint32_t>();
  if (version != 0 && version % (1 << 24) == 0)
    fail("{} is a big-endian GGUF, which is not supported", file.path().string());
  if (version != 2 && version != 3)
    fail("{} has GGUF version {}; versions 2 and 3 are supported", file.path().string(), version);
}

} // namespace

GgufFile::GgufFile(const MappedFile &file, Json &config) : file(file) {
  Cursor cursor(file, 0);
  checkSignature(file, cursor);
  tensorCount = cursor.count(MaxTensors, "tensors");
  config = Json::object();
  uint64_t room = MaxConfigValues;
  for (uint64_t left = cursor.count(MaxKeys, "keys"); left > 0; --left) {
    const size_t start = cursor.offset();
    const std::string_view key = cursor.string();
    if (const auto type = cursor.read<Type>(); type != Type::Array) {
      config[std::string(key)] = cursor.scalar(type);
    } else {
      const auto element = cursor.read<Type>();
      const uint64_t count = cursor.count(MaxArrayLength, "array elements");
      arrays[key] = {static_cast<uint32_t>(element), count, cursor.offset()};
      if (key.starts_with("tokenizer.") || element == Type::Array || count > room) {
        cursor.skip(element, count);
      } else {
        room -= count;
        Json &values = config[std::string(key)] = Json::array();
        while (values.size() < count)
          values.push_back(cursor.scalar(element));
      }
    }
    raw.emplace_back(key, file.text().substr(start, cursor.offset() - start));
  }
  tensorsOffset = cursor.offset();

  const auto integer = [&](const char *key, uint64_t otherwise) {
    const auto found = config.find(key);
    if (found != config.end() && !found->is_number_integer())
      cursor.damaged(fmt::format("{} is not an integer", key));
    return found == config.end() ? otherwise : found->get<uint64_t>();
  };
  shard = integer("split.no", 0);
  shards = integer("split.count", 1);
  alignment = integer("general.alignment", 32);
  if (!std::has_single_bit(alignment) || alignment > MaxHeaderBytes)
    cursor.damaged(fmt::format("general.alignment is {}", alignment));
}

std::vector<std::string_view> GgufFile::strings(std::string_view key) const {
  const auto found = arrays.find(key);
  if (found == arrays.end())
    return {};
  Cursor cursor(file, found->second.offset);
  if (Type{found->second.type} != Type::String)
    cursor.damaged(fmt::format("{} does not hold strings", key));
  std::vector<std::string_view> values(found->second.count);
  for (std::string_view &value : values)
    value = cursor.string();
  return values;
}

std::vector<double> GgufFile::numbers(std::string_view key) const {
  const auto found = arrays.find(key);
  if (found == arrays.end())
    return {};
  Cursor cursor(file, found->second.offset);
  const Type type{found->second.type};
  if (type == Type::String || type == Type::Array)
    cursor.damaged(fmt::format("{} does not hold numbers", key));
  std::vector<double> values(found->second.count);
  for (double &value : values)
    value = type == Type::Bool ? cursor.read<uint8_t>() : cursor.scalar(type).get<double>();
  return values;
}

GgufFile::Listing GgufFile::listOwnTensors(std::string_view place) const {
  Cursor cursor(file, tensorsOffset);
  std::vector<std::pair<TensorInfo, uint64_t>> placed;
  while (placed.size() < tensorCount) {
    TensorInfo tensor{std::string(cursor.string())};
    const auto dimensions = cursor.read<uint32_t>();
    if (dimensions > MaxDimensions)
      cursor.damaged(fmt::format("{} has {} dimensions", printable(tensor.name), dimensions));
    while (tensor.shape.size() < dimensions)
      tensor.shape.insert(tensor.shape.begin(), cursor.read<int64_t>());
    checkShape(tensor, file.path());

    const auto type = cursor.read<uint32_t>();
    const std::optional<Format> format = Format::fromGgufType(type);
    if (!format)
      fail("{}: {} has the type {}, which is not supported; pick another quantisation", place,
           printable(tensor.name), unsupportedTypeName(type));
    if (tensor.columns() % format->blockWeights() != 0)
      fail("{}: {} has rows of {} weights, which {} blocks of {} do not fill", place,
           printable(tensor.name), tensor.columns(), format->name(), format->blockWeights());
    tensor.format = *format;
    tensor.bytes = tensor.rows() * format->rowBytes(tensor.columns());

    const auto offset = cursor.read<uint64_t>();
    if (offset % alignment != 0)
      cursor.damaged(fmt::format("{} is not aligned", printable(tensor.name)));
    placed.emplace_back(std::move(tensor), offset);
  }
  return {std::move(placed), (cursor.offset() + alignment - 1) / alignment * alignment};
}

void GgufFile::readOwnTensors(TensorTable &table) const {
  auto [placed, dataStart] = listOwnTensors(file.path().native());
  for (auto &[tensor, offset] : placed) {
    const StoredRows rows{{checkedData(tensor, file, dataStart, offset)},
                          tensor.format.rowBytes(tensor.columns())};
    table.add(std::move(tensor), rows, file.path());
  }
}

void GgufFile::readTensors(TensorTable &table) const {
  readOwnTensors(table);
  if (shards > 1)
    readOtherShards(table);
  joinGgufNvfp4(table, file.path());
}

void GgufFile::readOtherShards(TensorTable &table) const {
  const std::optional<ShardName> name = ShardName::parse(file.path().filename().native());
  if (!name || shard != 0 || static_cast<uint64_t>(name->count) != shards)
    fail("{} is shard {} of {}, but its name does not end in -{:05}-of-{:05}.gguf",
         file.path().string(), shard + 1, shards, shard + 1, shards);
  for (int number = 2; number <= name->count; ++number) {
    const Path path = file.path().parent_path() / name->sibling(number);
    Json config;
    const GgufFile other(table.files.emplace_back(path), config);
    if (other.shards != shards || other.shard + 1 != static_cast<uint64_t>(number))
      fail("{} holds shard {} of {}", path.string(), other.shard + 1, other.shards);
    other.readOwnTensors(table);
  }
}

Json GgufFile::preview(const MappedFile &start, std::string_view place) {
  Json config;
  try {
    GgufFile(start, config).listOwnTensors(place);
  } catch (const CutOff &) {
    return config; // The rest is checked when the whole file is opened.
  }
  return config;
}

Path GgufFile::firstShard(const Path &path) {
  const std::optional<ShardName> name = ShardName::parse(path.filename().native());
  return name ? path.parent_path() / name->sibling(1) : path;
}

} // namespace mlxcel
