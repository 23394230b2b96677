// A safetensors folder (Hugging Face or MLX) or a GGUF, one file or several, behind one interface.
// Opening reads the metadata. The tensors' headers are read, and every size and offset checked,
// when a tensor is first asked for, so a tokenizer works even where the weights are absent or
// damaged.
#pragma once

#include "runtime/checkpoint/Chunks.h"
#include "runtime/checkpoint/Format.h"
#include "runtime/support/File.h"
#include "runtime/support/Json.h"

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace mlxcel {

/// A quantised layer's codes, scales and zeros are one tensor, named `LAYER.weight`: see schemes/.
/// So are experts that the files hold one by one: see StackExperts.h.
struct TensorInfo {
  std::string name;
  std::vector<int64_t> shape; // In values, outermost first. A row is the last dimension.
  Format format;
  uint64_t bytes = 0;
  /// If its columns come in another order than the model's, the tensor that gives each one's place
  /// in the model. Matrices of the same order name the same tensor.
  std::string columnOrder;

  int64_t columns() const { return shape.empty() ? 1 : shape.back(); }
  int64_t rows() const; // The product of the other dimensions.
};

class Checkpoint {
public:
  /// `path` is a folder or a .gguf file. A folder with no weights opens too, for its tokenizer.
  explicit Checkpoint(const Path &path);
  ~Checkpoint();

  const Path &path() const;
  bool isGguf() const;

  /// config.json, or a GGUF's metadata as one flat object. The long `tokenizer.*` arrays are left
  /// out of it: see `strings` and `numbers`.
  const Json &config() const;
  std::vector<std::string_view> strings(std::string_view ggufKey) const; // Empty when absent.
  std::vector<double> numbers(std::string_view ggufKey) const;

  const std::vector<TensorInfo> &tensors() const;
  const TensorInfo *find(std::string_view name) const;

  /// Valid while the checkpoint lives.
  StoredRows map(const TensorInfo &tensor) const;
  /// Drops these rows' pages from the process once they are copied, so they are not held twice.
  void release(const TensorInfo &tensor, int64_t firstRow, int64_t rows) const;
  /// Gives the memory that holds its files back to the machine. They are read again when touched.
  void dropFromPageCache() const;
  /// The files that hold the tensors.
  std::vector<Path> weightFiles() const;
  /// One of them that has been written to, or given a new time, since it was opened. Else empty.
  Path touchedFile() const;
  std::vector<float> readFloats(const TensorInfo &tensor) const;

  /// A digest of the config and of the tensors' names, shapes and formats: all that compiling
  /// reads.
  std::string fingerprint() const;

private:
  struct Contents;
  std::unique_ptr<Contents> contents;
};

} // namespace mlxcel
