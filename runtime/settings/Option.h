// What is known of one setting, wherever it is given: as a flag, in model.toml or in a request.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mlxcel {

struct Bounds {
  static constexpr double Open = std::numeric_limits<double>::infinity();

  double least = 0;
  double most = Open;
  bool excludesLeast = false;

  /// Never true of an infinity or a NaN.
  bool holds(double value) const;
  /// "0 to 1", "0 or more".
  std::string describe() const;
};

/// An option's names besides its flag, and the limits that differ by the way it is given.
struct OtherWays {
  bool isKey = true; // Of model.toml's [run].
  std::string keyAlias;
  std::vector<std::string> fields;  // Of a request's body. A later one beats an earlier one.
  std::string generationKey;        // Of its default in generation_config.json,
  std::string ggufKey;              // and in a GGUF.
  std::optional<Bounds> flagRange;  // For the flag and the key.
  std::optional<Bounds> fieldRange; // A value below the option's own range counts as its least.
  bool minusOneIsUnset = false;     // In a request, as llama.cpp's clients send it.
};

struct Option {
  enum Type : uint8_t {
    Switch,
    Text,
    Texts,     // May be given several times.
    FileName,  // Or a folder's. In model.toml it is relative to that file.
    ModelName, // The same, or a hub id.
    Object,    // JSON, or a table in model.toml.
    Integer,
    Seed, // An integer whose 64 bits all count.
    Number,
    Size,   // Bytes, as "512M", "1.5GB" or "8GiB".
    Choice, // One of `valueName`'s words, as in "q8|q4".
  };

  /// "-n,--max-tokens". The last is the long name. One with no dash is a positional argument.
  std::string names;
  Type type = Switch;
  std::string valueName;
  std::string help; // Empty hides the flag.
  Bounds range;
  OtherWays also;

  /// "max_tokens": its name in `RunSettings` and in a model.toml.
  std::string key() const;
  /// "--max-tokens", or a positional argument's `valueName`.
  std::string label() const;
  bool isPositional() const { return !names.starts_with('-'); }
  /// What the flag's or the key's value should have been, or nothing if it will do.
  std::optional<std::string> refuse(const std::string &value) const;

  /// Copies, for a command in which the option means something more particular.
  Option withHelp(std::string text) const;
  Option withRange(Bounds narrower) const;
};

// Nothing unless all of the text is the value.
std::optional<int64_t> parseInteger(std::string_view text);
std::optional<double> parseNumber(std::string_view text);
std::optional<uint64_t> parseSize(std::string_view text);

} // namespace mlxcel
