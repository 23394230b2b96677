// The public interface of libmlxcel. Every failure is a std::exception that names its cause.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mlxcel {

/// A model on a device. One thread may use it at a time.
class __attribute__((visibility("default"))) Generator {
public:
  struct Options {
    std::string device = "auto"; // Or "cpu", "cuda", "cuda:N".
    int threads = 0;             // 0: one for each core.
    std::optional<int> context;  // Default: model.toml's, else the model's own, cut to what fits.
  };

  struct Message {
    std::string role; // "system", "user" or "assistant".
    std::string content;
  };

  /// A sampler setting that is left out is model.toml's, else the checkpoint's.
  struct Sampling {
    std::optional<int> maxTokens;
    std::optional<float> temperature;
    std::optional<int> topK;
    std::optional<float> topP;
    std::optional<uint64_t> seed;
    std::vector<std::string> stops;
  };

  struct Result {
    std::string text;
    std::vector<int32_t> tokens;
    std::string finishReason; // "stop", "length" or "cancelled".
  };

  /// Receives the text as it is made, in whole characters. Returning false cancels the reply.
  using OnText = std::function<bool(std::string_view)>;

  /// `model` is anything that `mlxcel-run -m` takes. It is downloaded and compiled if need be.
  explicit Generator(std::string_view model);
  Generator(std::string_view model, const Options &options);
  ~Generator();

  /// The next message, by the model's chat template. The start that a conversation shares with an
  /// earlier call is not computed again.
  Result chat(const std::vector<Message> &messages, const Sampling &sampling,
              const OnText &onText = {});

  /// Continues plain text.
  Result complete(std::string_view prompt, const Sampling &sampling, const OnText &onText = {});

private:
  struct Parts;
  std::unique_ptr<Parts> parts;
};

} // namespace mlxcel
