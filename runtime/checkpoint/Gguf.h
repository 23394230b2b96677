#pragma once

#include "runtime/checkpoint/TensorTable.h"

namespace mlxcel {

/// One GGUF file's header.
class GgufFile {
public:
  /// Reads the metadata, and stores all of it but the long arrays in `config`.
  GgufFile(const MappedFile &file, Json &config);

  std::vector<std::string_view> strings(std::string_view key) const;
  std::vector<double> numbers(std::string_view key) const;

  /// Each key, with the bytes of its whole entry.
  const std::vector<std::pair<std::string_view, std::string_view>> &entries() const { return raw; }

  /// Adds this file's tensors and, when the model is split, those of the other shards.
  void readTensors(TensorTable &table) const;

  /// The metadata in the first bytes of a file, as far as they go. Fails, naming `place`, if they
  /// show a tensor of a type that cannot be read.
  static Json preview(const MappedFile &start, std::string_view place);

  /// The first shard, which has the metadata, of the model that `path` is a shard of; else `path`.
  static Path firstShard(const Path &path);

private:
  struct Array {
    uint32_t type;
    uint64_t count;
    size_t offset;
  };

  struct Listing {
    std::vector<std::pair<TensorInfo, uint64_t>> placed; // With offsets from `dataStart`.
    uint64_t dataStart = 0;
  };

  Listing listOwnTensors(std::string_view place) const;
  void readOwnTensors(TensorTable &table) const;
  void readOtherShards(TensorTable &table) const;

  const MappedFile &file;
  std::vector<std::pair<std::string_view, std::string_view>> raw;
  std::map<std::string_view, Array> arrays;
  uint64_t tensorCount = 0;
  size_t tensorsOffset = 0;
  uint64_t alignment = 0;
  uint64_t shard = 0, shards = 0;
};

} // namespace mlxcel
