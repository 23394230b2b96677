// Writes small checkpoints byte by byte, independently of the readers.
#pragma once

#include "runtime/support/File.h"

#include <fmt/core.h>

#include <cstdint>
#include <random>
#include <vector>

namespace mlxcel::samples {

template <typename T>
std::string bytesOf(T value) {
  return {reinterpret_cast<const char *>(&value), sizeof value};
}

inline std::string randomFloats(size_t count, unsigned seed = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, 0.05f);
  std::string bytes;
  while (count-- > 0)
    bytes += bytesOf(normal(random));
  return bytes;
}

struct Tensor {
  std::string name;
  std::string type; // A safetensors dtype, or the number of a GGUF type.
  std::vector<int64_t> shape;
  std::string data;
};

inline std::string safetensorsWith(const std::string &header, const std::string &data = "") {
  return bytesOf<uint64_t>(header.size()) + header + data;
}

inline std::string safetensors(const std::vector<Tensor> &tensors) {
  std::string header = R"({"__metadata__":{"format":"pt"})", data;
  for (const Tensor &tensor : tensors) {
    std::string shape;
    for (const int64_t size : tensor.shape)
      shape += (shape.empty() ? "" : ",") + std::to_string(size);
    header +=
        fmt::format(R"(,"{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", tensor.name,
                    tensor.type, shape, data.size(), data.size() + tensor.data.size());
    data += tensor.data;
  }
  return safetensorsWith(header + "}", data);
}

/// An MLX layer of 2 rows of 128 weights: the largest code, times -2, plus the number of the group.
inline std::vector<Tensor> affineLayer(const std::string &layer, int bits, int group) {
  std::string scales, biases;
  for (int i = 0; i < 256 / group; ++i) {
    scales += bytesOf(-2.0f);
    biases += bytesOf(static_cast<float>(i));
  }
  return {{layer + ".weight", "U32", {2, 4 * bits}, std::string(32 * bits, '\xff')},
          {layer + ".scales", "F32", {2, 128 / group}, scales},
          {layer + ".biases", "F32", {2, 128 / group}, biases}};
}

inline std::string ggufString(const std::string &text) {
  return bytesOf<uint64_t>(text.size()) + text;
}

inline std::string ggufEntry(const std::string &key, uint32_t type, const std::string &value) {
  return ggufString(key) + bytesOf(type) + value;
}

inline std::string ggufInteger(const std::string &key, uint32_t value) {
  return ggufEntry(key, 4, bytesOf(value));
}

inline std::string ggufArray(const std::string &key, uint32_t type, uint64_t count,
                             const std::string &values) {
  return ggufEntry(key, 9, bytesOf(type) + bytesOf(count) + values);
}

inline std::string gguf(const std::vector<std::string> &entries,
                        const std::vector<Tensor> &tensors) {
  std::string header = "GGUF" + bytesOf<uint32_t>(3) + bytesOf<uint64_t>(tensors.size()) +
                       bytesOf<uint64_t>(entries.size());
  std::string data;
  for (const std::string &entry : entries)
    header += entry;
  for (const Tensor &tensor : tensors) {
    header += ggufString(tensor.name) + bytesOf<uint32_t>(tensor.shape.size());
    for (auto size = tensor.shape.rbegin(); size != tensor.shape.rend(); ++size)
      header += bytesOf(*size);
    data.resize((data.size() + 31) / 32 * 32);
    header += bytesOf<uint32_t>(std::stoi(tensor.type)) + bytesOf<uint64_t>(data.size());
    data += tensor.data;
  }
  header.resize((header.size() + 31) / 32 * 32);
  return header + data;
}

/// Every kind of metadata, and a float and a quantised tensor.
inline std::string typicalGguf() {
  return gguf(
      {ggufEntry("general.architecture", 8, ggufString("llama")),
       ggufInteger("llama.block_count", 2), ggufEntry("general.sampling.temp", 6, bytesOf(0.7f)),
       ggufEntry("general.sampling.top_k", 5, bytesOf(40)),
       ggufArray("llama.pattern", 7, 2, std::string("\1\0", 2)),
       ggufArray("nested", 9, 1, bytesOf<uint32_t>(0) + bytesOf<uint64_t>(1) + "x"),
       ggufArray("tokenizer.ggml.tokens", 8, 2, ggufString("a") + ggufString("bc")),
       ggufArray("tokenizer.ggml.token_type", 5, 2, bytesOf(1) + bytesOf(-3))},
      {{"norm", "0", {3}, randomFloats(3)}, {"matrix", "8", {2, 64}, std::string(4 * 34, '\1')}});
}

} // namespace mlxcel::samples
