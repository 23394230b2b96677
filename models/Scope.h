// A part of a checkpoint, such as one layer: its config, its tensors, and the ops that apply them.
// Tensors go by Hugging Face's names, and each one's shape is checked as it is asked for.
#pragma once

#include "ir/Builder.h"
#include "models/Config.h"

#include <array>

namespace mlxcel {
struct TensorInfo;
} // namespace mlxcel

namespace mlxcel::models {

using ir::Tensor;

class Scope {
public:
  /// The language model of checkpoint number `index`, within whatever wraps it.
  Scope(ir::Builder &builder, const Checkpoint &checkpoint, int index, Config config,
        std::span<const Spelling> spellings);

  Scope layer(int64_t index) const;
  /// The tensors under another prefix of the file. `label` names their ops and state.
  Scope at(std::string prefix, std::string_view label) const;

  ir::Builder &builder() const { return *entry; }
  const Checkpoint &checkpoint() const { return *file; }
  const std::string &prefix() const { return tensorPrefix; }
  /// A name that no other scope gives, for state.
  std::string label(std::string_view name) const { return labelPrefix + std::string(name); }
  /// Names the ops that follow, and so their kernels, after the first word of a tensor's name.
  void locate(std::string_view name) const;

  const TensorInfo *find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  const TensorInfo &get(std::string_view name) const;
  /// Whether a matrix's values include what a GGUF stores as its `.scale`.
  bool holdsItsScale(std::string_view name) const;

  /// The values of a small tensor. Dimensions of 1 do not count in any shape.
  Tensor parameter(std::string_view name, const std::vector<int64_t> &shape) const;
  /// Integers as floats, which are exact up to 2^24.
  Tensor smallIntegers(std::string_view name, int64_t count) const;
  ir::WideIntegers integers(std::string_view name, int64_t count) const;
  ir::Weight matrix(std::string_view name, int64_t rows, int64_t columns,
                    int64_t experts = 1) const;

  /// A convolution's weights, as a row for each of its results.
  ir::Weight filters(std::string_view name, const std::vector<int64_t> &shape) const;
  /// A matrix with a row for each run of the tensor's last dimension.
  ir::Weight allRows(std::string_view name, const std::vector<int64_t> &shape) const;

  /// Some rows of a tensor that stacks several matrices, and their name where it does not.
  struct Part {
    int64_t rows;
    std::string_view name;
  };
  std::vector<ir::Weight> matrices(std::string_view stack, const std::vector<Part> &parts,
                                   int64_t columns, int64_t experts = 1) const;

  /// A matrix that has `rows` for each head in turn.
  struct Heads {
    int64_t count, rows, columns;
  };
  /// Rows [first, first + rows) of each head.
  ir::Weight partOfHeads(std::string_view name, Heads heads, int64_t first, int64_t rows) const;
  ir::Weight transposedPartOfHeads(std::string_view name, Heads heads, int64_t first,
                                   int64_t rows) const;

  /// W x, plus the bias if the checkpoint has one.
  Tensor linear(std::string_view name, int64_t rows, Tensor x) const;
  /// The same for each part of a stack. Slicing the matrix, not the result, keeps the parts apart
  /// for fusion.
  template <size_t Count>
  std::array<Tensor, Count> linears(std::string_view stack, const Part (&parts)[Count],
                                    Tensor x) const {
    std::array<Tensor, Count> results;
    project(stack, {parts, parts + Count}, x, results.data());
    return results;
  }
  /// `x` plus the bias of the layer `name`, if it has one: to each run of `span` columns, or the
  /// whole row.
  Tensor addBias(std::string_view name, Tensor x, int64_t span = 0) const;
  /// The biases of a stack of experts, which must have some: `rows` columns for each.
  Tensor expertBiases(std::string_view name, int64_t rows, int64_t experts) const;
  /// RMS norm over each run of `span` columns, or the whole row, times the tensor `name`, plus its
  /// bias if it has one.
  Tensor norm(std::string_view name, Tensor x, int64_t span = 0) const;
  /// The same, but each run has its own part of the tensor.
  Tensor groupNorm(std::string_view name, Tensor x, int64_t span) const;

  Config config;
  float epsilon;
  /// Norms apply 1 + w.
  bool shiftedNorms = false;
  /// Some rows may be a picture's.
  bool readsImages = false;

private:
  const TensorInfo *lookUp(std::string_view name, std::string_view suffix) const;
  Tensor norm(std::string_view name, Tensor x, int64_t span, int64_t weights) const;
  void project(std::string_view stack, const std::vector<Part> &parts, Tensor x,
               Tensor *results) const;

  ir::Builder *entry;
  const Checkpoint *file;
  int fileIndex;
  std::span<const Spelling> spellings;
  std::string tensorPrefix, labelPrefix;
};

} // namespace mlxcel::models
