// The binary form of plans and of the cache's other records: a heading, a digest, then the fields.
#pragma once

#include "runtime/plan/CompileOptions.h"
#include "runtime/plan/Plan.h"

#include <cstring>
#include <tuple>
#include <type_traits>

/// Lists a struct's fields for archives. A list that misses one does not compile.
#define MLXCEL_FIELDS(Type, ...)                                                                   \
  inline auto fieldsOf(Type &whole) { /* NOLINT(bugprone-macro-parentheses) */                     \
    auto &[__VA_ARGS__] = whole;                                                                   \
    return std::tie(__VA_ARGS__);                                                                  \
  }

namespace mlxcel {

/// Goes up with any change to these lists, to `kernels::Arguments` or to a weight's layout, since
/// each would make the runtime misread an older bundle.
constexpr int ArchiveVersion = 1;

MLXCEL_FIELDS(Format, encoding, bits, group, scales)
MLXCEL_FIELDS(Target, name, isa, prefillRows, fuseRouting, multiprocessors,
              threadsPerMultiprocessor, sharedBytesPerBlock, sharedBytesPerMultiprocessor, l2Bytes,
              dependentLaunch, sharesHostMemory)
MLXCEL_FIELDS(CompileOptions, target, fuse, decodeRows, drafter, cpuExpertLayers)
MLXCEL_FIELDS(TensorSlice, checkpoint, tensor, format, experts, firstRow, rows, columns)
MLXCEL_FIELDS(Buffer, kind, name, slice, values, multiplied, onHost, bytes, bytesPerBlock, rowBytes)
MLXCEL_FIELDS(Module, name, onHost, source, binary)
MLXCEL_FIELDS(Extent, base, divisor, multiplier, extra)
MLXCEL_FIELDS(Function, name, module, grid, threads, sharedBytes, registers, spillBytes,
              staticSharedBytes)
MLXCEL_FIELDS(Gemm, weightOperand, weightOffset, inputOffset, resultOffset, rows, columns,
              weightPitch, inputPitch, resultPitch)
MLXCEL_FIELDS(Phase, function, gemm)
MLXCEL_FIELDS(Kernel, name, kind, category, key, tiles, candidates, phases, onHost, bytes,
              bytesPerPosition, window)
MLXCEL_FIELDS(Operand, buffer, offset)
MLXCEL_FIELDS(Launch, kernel, operands)
MLXCEL_FIELDS(Program, entry, mode, rows, launches)
MLXCEL_FIELDS(Plan, target, buffers, modules, functions, kernels, programs, scratchBytes,
              properties, rewindsOneStepOnly, ringSlack)

template <typename T>
concept WholeNumber = std::is_integral_v<T> || std::is_enum_v<T>;
template <typename T>
concept Record = requires(T &value) { fieldsOf(value); };

class ArchiveWriter {
public:
  template <WholeNumber T>
  void put(T value) {
    putNumber(uint64_t(value));
  }
  void put(float value) { payload.append(reinterpret_cast<const char *>(&value), sizeof value); }
  void put(const std::string &text);
  template <typename T>
  void put(const std::optional<T> &value) {
    put(value.has_value());
    if (value)
      put(*value);
  }
  template <typename T, size_t Size>
  void put(const std::array<T, Size> &values) {
    for (const T &value : values)
      put(value);
  }
  template <typename T>
  void put(const std::vector<T> &values) {
    put(values.size());
    for (const T &value : values)
      put(value);
  }
  template <typename T>
  void put(const std::map<std::string, T> &values) {
    put(values.size());
    for (const auto &[key, value] : values) {
      put(key);
      put(value);
    }
  }
  template <Record T>
  void put(const T &value) {
    std::apply([&](const auto &...fields) { (put(fields), ...); },
               fieldsOf(const_cast<T &>(value)));
  }

  std::string finish(std::string_view kind) const;

private:
  void putNumber(uint64_t value);

  std::string payload;
};

/// Containers grow as their elements arrive, so a false count cannot exhaust memory.
class ArchiveReader {
public:
  /// Checks the heading and the digest.
  ArchiveReader(std::string_view kind, std::string_view bytes);

  template <WholeNumber T>
  void get(T &value) {
    value = T(getNumber());
  }
  void get(float &value) { std::memcpy(&value, take(sizeof value).data(), sizeof value); }
  void get(std::string &text) { text = take(getNumber()); }
  template <typename T>
  void get(std::optional<T> &value) {
    if (getNumber())
      get(value.emplace());
  }
  template <typename T, size_t Size>
  void get(std::array<T, Size> &values) {
    for (T &value : values)
      get(value);
  }
  template <typename T>
  void get(std::vector<T> &values) {
    for (uint64_t left = getNumber(); left; --left)
      get(values.emplace_back());
  }
  template <typename T>
  void get(std::map<std::string, T> &values) {
    for (uint64_t left = getNumber(); left; --left) {
      std::string key;
      get(key);
      get(values[key]);
    }
  }
  template <Record T>
  void get(T &value) {
    std::apply([&](auto &...fields) { (get(fields), ...); }, fieldsOf(value));
  }

  void finish() const;

private:
  uint64_t getNumber();
  std::string_view take(uint64_t bytes);

  std::string_view rest;
};

/// `kind` is one word, which `unarchive` must be given too.
template <typename T>
std::string archive(std::string_view kind, const T &value) {
  ArchiveWriter writer;
  writer.put(value);
  return writer.finish(kind);
}

/// An `Error` says how the bytes are wrong, and leaves it to the caller to say whose they are.
template <typename T>
T unarchive(std::string_view kind, std::string_view bytes) {
  ArchiveReader reader(kind, bytes);
  T value;
  reader.get(value);
  reader.finish();
  return value;
}

} // namespace mlxcel
