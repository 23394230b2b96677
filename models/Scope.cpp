#include "models/Scope.h"

#include "runtime/checkpoint/TensorTable.h"
#include "runtime/support/Error.h"

namespace mlxcel::models {

/// Where text-only files, Hugging Face's multimodal ones and MLX's keep the language model.
static std::string findLanguageModel(const Checkpoint &checkpoint,
                                     std::span<const Spelling> spellings) {
  if (checkpoint.isGguf())
    return "";
  for (const char *prefix : {"model.", "model.language_model.", "language_model.model.",
                             "model.text_model.", "language_model.", "backbone.", ""})
    for (const char *sign : {"embed_tokens", "norm"})
      if (checkpoint.find(fmt::format("{}{}.weight", prefix, spellTensor(sign, spellings).name)))
        return prefix;
  return "model.";
}

static void expectShape(const TensorInfo &tensor, std::vector<int64_t> expected,
                        bool integers = false) {
  std::vector<int64_t> found = tensor.shape;
  std::erase(found, 1);
  std::erase(expected, 1);
  if (found != expected)
    fail("{}: expected {}, found {}", tensor.name,
         expected.empty() ? "one value" : shapeText(expected), shapeText(tensor.shape));
  if (!integers && tensor.format.encoding == Encoding::I64)
    fail("{}: expected floats or quantised weights, found integers", tensor.name);
  if (integers && tensor.format.encoding != Encoding::I64)
    fail("{}: expected integers of 64 bits, found {}", tensor.name, tensor.format.name());
}

Scope::Scope(ir::Builder &builder, const Checkpoint &checkpoint, int index, Config config,
             std::span<const Spelling> spellings)
    : config(std::move(config)), epsilon(this->config.number("rms_norm_eps", 1e-6)),
      entry(&builder), file(&checkpoint), fileIndex(index), spellings(spellings),
      tensorPrefix(findLanguageModel(checkpoint, spellings)), labelPrefix(index ? "drafter." : "") {
}

Scope Scope::layer(int64_t index) const {
  Scope inner = at(fmt::format("{}{}.{}.", tensorPrefix, file->isGguf() ? "blk" : "layers", index),
                   fmt::format("layers.{}.", index));
  inner.config = config.layer(index);
  return inner;
}

Scope Scope::at(std::string prefix, std::string_view label) const {
  Scope inner = *this;
  inner.tensorPrefix = std::move(prefix);
  inner.labelPrefix += label;
  return inner;
}

void Scope::locate(std::string_view name) const {
  entry->setLocation(label(name.substr(0, name.find('.'))));
}

const TensorInfo *Scope::lookUp(std::string_view name, std::string_view suffix) const {
  const Spelling spelling = spellTensor(name, spellings);
  const auto named = [&](std::string_view stem) {
    return stem.empty() ? nullptr : file->find(fmt::format("{}{}{}", tensorPrefix, stem, suffix));
  };
  const bool isGguf = file->isGguf();
  const TensorInfo *tensor = named(isGguf ? spelling.gguf : spelling.name);
  return tensor ? tensor : named(isGguf ? spelling.ollama : spelling.mlx);
}

const TensorInfo *Scope::find(std::string_view name) const {
  const TensorInfo *tensor = lookUp(name, ".weight");
  return tensor ? tensor : lookUp(name, "");
}

const TensorInfo &Scope::get(std::string_view name) const {
  if (const TensorInfo *tensor = find(name))
    return *tensor;
  const Spelling spelling = spellTensor(name, spellings);
  fail("{}: the tensor {}{} is missing", file->path().string(), tensorPrefix,
       file->isGguf() ? spelling.gguf : spelling.name);
}

bool Scope::holdsItsScale(std::string_view name) const {
  return file->isGguf() && get(name).format.encoding == Encoding::NVFP4;
}

Tensor Scope::parameter(std::string_view name, const std::vector<int64_t> &shape) const {
  const TensorInfo &tensor = get(name);
  expectShape(tensor, shape);
  return entry->parameter(fileIndex, tensor.name, tensor.rows() * tensor.columns());
}

Tensor Scope::smallIntegers(std::string_view name, int64_t count) const {
  const TensorInfo &tensor = get(name);
  expectShape(tensor, {count}, /*integers=*/true);
  return entry->parameter(fileIndex, tensor.name, count);
}

ir::WideIntegers Scope::integers(std::string_view name, int64_t count) const {
  const TensorInfo &tensor = get(name);
  expectShape(tensor, {count}, /*integers=*/true);
  return entry->integerParameter(fileIndex, tensor.name, count);
}

ir::Weight Scope::matrix(std::string_view name, int64_t rows, int64_t columns,
                         int64_t experts) const {
  return matrices(name, {{rows}}, columns, experts).front();
}

ir::Weight Scope::filters(std::string_view name, const std::vector<int64_t> &shape) const {
  const TensorInfo &tensor = get(name);
  expectShape(tensor, shape);
  return entry->weight({fileIndex, tensor.name, tensor.format, 1, 0, shape[0],
                        tensor.rows() / shape[0] * tensor.columns()});
}

ir::Weight Scope::allRows(std::string_view name, const std::vector<int64_t> &shape) const {
  const TensorInfo &tensor = get(name);
  expectShape(tensor, shape);
  return entry->weight(
      {fileIndex, tensor.name, tensor.format, 1, 0, tensor.rows(), tensor.columns()});
}

std::vector<ir::Weight> Scope::matrices(std::string_view stack, const std::vector<Part> &parts,
                                        int64_t columns, int64_t experts) const {
  std::vector<ir::Weight> weights;
  if (!has(stack) && !parts.front().name.empty()) {
    for (const Part &part : parts)
      weights.push_back(matrix(part.name, part.rows, columns, experts));
    return weights;
  }
  const TensorInfo &tensor = get(stack);
  int64_t rows = 0;
  for (const Part &part : parts)
    rows += part.rows;
  expectShape(tensor, {experts, rows, columns});
  int64_t first = 0;
  for (const Part &part : parts) {
    weights.push_back(
        entry->weight({fileIndex, tensor.name, tensor.format, experts, first, part.rows, columns},
                      tensor.columnOrder));
    first += part.rows;
  }
  return weights;
}

ir::Weight Scope::partOfHeads(std::string_view name, Heads heads, int64_t first,
                              int64_t rows) const {
  const TensorInfo &tensor = get(name);
  expectShape(tensor, {heads.count * heads.rows, heads.columns});
  return entry->weight(
      {fileIndex, tensor.name, tensor.format, heads.count, first, rows, heads.columns},
      tensor.columnOrder);
}

ir::Weight Scope::transposedPartOfHeads(std::string_view name, Heads heads, int64_t first,
                                        int64_t rows) const {
  const TensorInfo &tensor = get(name);
  expectShape(tensor, {heads.count * heads.rows, heads.columns});
  if (!tensor.columnOrder.empty())
    fail("{}: a matrix with a g_idx cannot be transposed", tensor.name);
  return entry->weight({fileIndex, tensor.name, tensor.format.asFloats(), heads.count, first,
                        heads.columns, rows, /*transposed=*/true});
}

Tensor Scope::addBias(std::string_view name, Tensor x, int64_t span) const {
  const TensorInfo *bias = lookUp(name, ".bias");
  if (!bias)
    return x;
  const int64_t count = span ? span : x.width();
  expectShape(*bias, {count});
  return x + entry->parameter(fileIndex, bias->name, count);
}

Tensor Scope::expertBiases(std::string_view name, int64_t rows, int64_t experts) const {
  const TensorInfo *dotted = lookUp(name, ".bias");
  const TensorInfo &bias = dotted ? *dotted : get(fmt::format("{}_bias", name));
  expectShape(bias, {experts, rows});
  return entry->parameter(fileIndex, bias.name, experts * rows);
}

Tensor Scope::linear(std::string_view name, int64_t rows, Tensor x) const {
  locate(name);
  return addBias(name, matmul(matrix(name, rows, x.width()), x));
}

void Scope::project(std::string_view stack, const std::vector<Part> &parts, Tensor x,
                    Tensor *results) const {
  if (!has(stack) && !parts.front().name.empty()) {
    for (const Part &part : parts)
      *results++ = linear(part.name, part.rows, x);
    return;
  }
  locate(stack);
  const TensorInfo *bias = lookUp(stack, ".bias");
  const std::vector<ir::Weight> weights = matrices(stack, parts, x.width());
  const int64_t rows = get(stack).rows();
  if (bias)
    expectShape(*bias, {rows});
  int64_t first = 0;
  for (size_t i = 0; i < parts.size(); first += parts[i++].rows) {
    results[i] = matmul(weights[i], x);
    if (bias)
      results[i] =
          results[i] + slice(entry->parameter(fileIndex, bias->name, rows), first, parts[i].rows);
  }
}

Tensor Scope::norm(std::string_view name, Tensor x, int64_t span) const {
  return norm(name, x, span, span ? span : x.width());
}

Tensor Scope::groupNorm(std::string_view name, Tensor x, int64_t span) const {
  return norm(name, x, span, x.width());
}

Tensor Scope::norm(std::string_view name, Tensor x, int64_t span, int64_t weights) const {
  locate(name);
  const Tensor weight = parameter(name, {weights});
  const Tensor normed = rmsNorm(x, epsilon, span);
  return addBias(name, normed * (shiftedNorms ? weight + 1.0F : weight), weights);
}

} // namespace mlxcel::models
