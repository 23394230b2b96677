// A checkpoint's hyperparameters, by Hugging Face's keys whatever the format. Null counts as
// absent. A missing or unusable value is an error that names the file and the key as it is spelt
// there.
#pragma once

#include "models/Spelling.h"
#include "runtime/support/Json.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mlxcel {
class Checkpoint;
} // namespace mlxcel

namespace mlxcel::models {

/// `model_type`, or a GGUF's architecture.
std::string modelType(const Checkpoint &checkpoint);

class Config {
public:
  /// Of a multimodal checkpoint, the text model's values come first and the wrapper's second.
  Config(const Checkpoint &checkpoint, std::span<const Spelling> spellings);

  bool isGguf() const { return !architecture.empty(); }
  const std::string &ggufArchitecture() const { return architecture; }

  /// With the values of one layer: its `per_layer_config`, and its element of a GGUF's arrays.
  Config layer(int64_t index) const;
  /// With the keys of the object at `key` first, if there is one.
  Config with(std::string_view key) const;
  /// The keys of the object at `key`, and no others.
  Config only(std::string_view key) const;

  bool has(std::string_view key) const { return find(key) != nullptr; }
  bool isNull(std::string_view key) const;
  bool isText(std::string_view key) const;
  bool isFlag(std::string_view key) const;

  /// At least 1.
  int64_t size(std::string_view key, std::optional<int64_t> fallback = {}) const;
  /// At least 0.
  int64_t count(std::string_view key, std::optional<int64_t> fallback = {}) const;
  /// Finite and above 0.
  double number(std::string_view key, std::optional<double> fallback = {}) const;
  /// Finite and at least 0, which is what its absence means.
  double amount(std::string_view key) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, std::string_view fallback) const;
  std::vector<double> numbers(std::string_view key) const; // Empty when absent.
  /// One whole number, or a list of some.
  std::vector<int64_t> integers(std::string_view key) const;
  /// This layer's entry in a list of numbers, if there is such a list.
  std::optional<double> layerNumber(std::string_view key) const;
  /// How many entries `layer_types` has, if it is there.
  std::optional<int64_t> layerTypeCount() const;
  /// This layer's entry in `layer_types`, or "".
  std::string layerType() const;

  /// "FILE: KEY: expected EXPECTED, found VALUE"
  [[noreturn]] void refuse(std::string_view key, std::string_view expected) const;

private:
  std::string spelt(std::string_view key) const;
  const Json *find(std::string_view key, bool nullCounts = false) const;
  int64_t integer(std::string_view key, std::optional<int64_t> fallback, int64_t least) const;

  std::string file;
  std::string architecture; // A GGUF's.
  std::span<const Spelling> spellings;
  std::vector<const Json *> objects; // Searched from the back.
  int64_t layerIndex = -1;
};

} // namespace mlxcel::models
