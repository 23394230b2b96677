// What the readers of this folder share. A quantised layer is several tensors of a safetensors
// file. Its reader describes them as a `SplitMatrix`, and they become one tensor.
#pragma once

#include "runtime/checkpoint/TensorTable.h"
#include "runtime/checkpoint/schemes/Scheme.h"

namespace mlxcel {

/// A tensor as its file lists it.
struct ListedTensor {
  std::string name;
  std::string type; // "BF16", "F8_E4M3"
  int bits = 0;
  std::vector<int64_t> shape;
  std::span<const std::byte> data;
  const MappedFile *file = nullptr;
  bool isTaken = false; // By a layer.

  /// Of a type that is a tensor by itself: a float, or I64.
  std::optional<Format> format() const;
  int64_t columns() const { return shape.empty() ? 1 : shape.back(); }
  std::string describe() const;
};

using ListedTensors = std::map<std::string, ListedTensor, std::less<>>;

class Layer {
public:
  /// Its other tensors' names start with `stem`.
  Layer(ListedTensor &codes, std::string stem, ListedTensors &listed, const Scheme &scheme,
        TensorTable &table);

  const ListedTensor &codes;
  const Scheme &scheme;
  const std::string stem;
  /// For the reader to fill in. It starts with the codes, as rows.
  SplitMatrix matrix;

  /// Of the tensor whose name ends so. Empty when there is none.
  std::string_view typeOf(std::string_view suffix) const;
  /// The first of these tensors that there is, which then belongs to the layer.
  const ListedTensor *find(std::initializer_list<std::string_view> suffixes);
  /// The same, for one that must be there, and of this type. "float" is any of the three.
  const ListedTensor &get(std::initializer_list<std::string_view> suffixes, std::string_view type);

  void setSize(int64_t rows, int64_t columns);
  /// How many rows or columns share each of `blocks` numbers along `size`, by the config.
  int64_t blockSize(int64_t size, int64_t blocks, const ListedTensor &numbers) const;
  /// For a tensor that is laid out like the matrix: a number for all of it, each row or each block.
  BlockNumbers byBlock(const ListedTensor &numbers) const;
  /// The same, with a number for every `columns` of each row.
  BlockNumbers byGroup(const ListedTensor &numbers, int64_t columns) const;
  /// A grouped format, for the scales that the matrix has by now.
  Format grouped(Encoding encoding, int bits, const ListedTensor &scales) const;
  /// Takes NVFP4's scale for each whole matrix.
  void setFactor(const ListedTensor &factor);
  /// Takes GPTQ's `g_idx`. If it `mayBeShuffled` and is, sorts the columns by it.
  void orderColumns(const ListedTensor &groupOfColumn, bool mayBeShuffled);

  /// Adds the tensor.
  void finish(const std::string &name, const Format &format);

  [[noreturn]] void refuse(std::string_view why) const;
  [[noreturn]] void refuseShape(const ListedTensor &tensor) const;

private:
  std::vector<int64_t> stack() const;

  ListedTensors &listed;
  TensorTable &table;
  std::string columnOrder;
};

// The readers.
void readMlx(Layer &layer);
void readGptqOrAwq(Layer &layer);
void readScaledBytes(Layer &layer);
void readPackedIntegers(Layer &layer);
void readFp4(Layer &layer);

} // namespace mlxcel
