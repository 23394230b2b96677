#include "models/layers/Rope.h"

#include "models/Converted.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace mlxcel::models {

constexpr double Turn = 2 * std::numbers::pi;
constexpr int64_t LargestHead = 1 << 16;

/// Between a frequency as trained (at 0) and one slowed by `factor` (at 1).
static double slowed(double frequency, double factor, double share) {
  return std::lerp(frequency, frequency / factor, std::clamp(share, 0.0, 1.0));
}

/// Slows the pairs that made few turns over the original context.
static void scaleAsLlama3(Rope &rope, const Config &config) {
  const double low = config.number("low_freq_factor"), high = config.number("high_freq_factor");
  if (high <= low)
    config.refuse("high_freq_factor", "more than low_freq_factor");
  const double original = config.number("original_max_position_embeddings");
  const double factor = config.number("factor");
  for (double &frequency : rope.frequencies)
    frequency = slowed(frequency, factor, (high - original * frequency / Turn) / (high - low));
}

/// The same, but blending by a pair's index.
static void scaleAsYarn(Rope &rope, const Config &config, double base, bool truncates) {
  const double factor = config.number("factor");
  const double original = config.number(config.has("original_max_position_embeddings")
                                            ? "original_max_position_embeddings"
                                            : "max_position_embeddings");
  const double pairs = rope.frequencies.size();
  const auto pairMaking = [&](double turns) {
    return pairs * std::log(original / (turns * Turn)) / std::log(base);
  };
  double first = pairMaking(config.number("beta_fast", 32));
  double last = pairMaking(config.number("beta_slow", 1));
  if (config.flag("truncate", truncates)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  const double ramp = std::max(std::min(last, 2 * pairs - 1) - first, 1e-3);
  for (size_t pair = 0; pair < rope.frequencies.size(); ++pair)
    rope.frequencies[pair] = slowed(rope.frequencies[pair], factor, (pair - first) / ramp);

  const auto lengthening = [&](double weight) {
    return 1 + 0.1 * weight * std::log(std::max(factor, 1.0));
  };
  const double turned = yarnWeight(config), all = config.amount("mscale_all_dim");
  rope.magnitude = config.number("attention_factor", turned > 0 && all > 0
                                                         ? lengthening(turned) / lengthening(all)
                                                         : lengthening(1));
}

/// LongRoPE's divisors, one for each pair: a list in the config, or a GGUF's tensor.
static Tensor longRopeFactors(const Scope &model, const Config &config, const std::string &kind,
                              int64_t pairs) {
  if (model.has("rope_factors_long"))
    return model.parameter("rope_factors_" + kind, {pairs});
  const std::string key = kind + "_factor";
  const std::vector<double> factors = config.numbers(key);
  if (std::ssize(factors) != pairs || std::ranges::min(factors) <= 0)
    config.refuse(key, fmt::format("{} positive numbers", pairs));
  return model.builder().constant({factors.begin(), factors.end()});
}

/// A cache's keys must all be turned alike, so the run's context chooses between the two lists,
/// and not a sequence's length.
static void scaleAsLongRope(Rope &rope, const Scope &model, const Config &config) {
  const double original = config.number("original_max_position_embeddings");
  const int64_t pairs = std::ssize(rope.frequencies);
  const Tensor isLong = clamp(model.builder().context() + float(-original), 0, 1);
  const Tensor ifLong = longRopeFactors(model, config, "long", pairs) * isLong;
  rope.divisors = ifLong + longRopeFactors(model, config, "short", pairs) * (-isLong + 1);
  const double factor =
      config.number("factor", config.number("max_position_embeddings") / original);
  rope.magnitude =
      config.number("attention_factor", std::sqrt(1 + std::log(std::max(factor, 1.0)) /
                                                          std::log(std::max(original, 2.0))));
}

static Rope unscaled(const Config &config, int64_t headSize, int64_t turned, double base) {
  if (headSize > LargestHead || turned < 2 || turned > headSize || turned % 2)
    config.refuse(turned == headSize ? "head_dim" : "partial_rotary_factor",
                  "an even number of a head's columns to turn");
  Rope rope{.headSize = headSize};
  for (int64_t pair = 0; pair < turned / 2; ++pair)
    rope.frequencies.push_back(std::pow(base, -2.0 * pair / turned));
  return rope;
}

static Rope scaled(const Scope &model, const Config &config, int64_t headSize,
                   const Rope::Defaults &defaults) {
  const double base = config.number("rope_theta", defaults.base);
  const std::string scheme = ropeScheme(config, defaults.scheme);

  // A proportional scheme pairs columns across the whole head, and stops the slow pairs.
  const bool proportional = scheme == "proportional";
  const int64_t turned = turnedColumns(config, headSize, defaults.share);
  Rope rope = unscaled(config, headSize, proportional ? headSize : turned, base);
  // Its type has been "su", "yarn" and "longrope", and a GGUF gives none.
  if (scheme == "longrope" || config.has("long_factor") || model.has("rope_factors_long")) {
    scaleAsLongRope(rope, model, config);
  } else if (scheme == "linear" || proportional) {
    const double factor = proportional ? config.number("factor", 1) : config.number("factor");
    for (int64_t pair = 0; pair < std::ssize(rope.frequencies); ++pair)
      rope.frequencies[pair] = pair < turned / 2 ? rope.frequencies[pair] / factor : 0;
  } else if (scheme == "llama3") {
    scaleAsLlama3(rope, config);
  } else if (scheme == "yarn") {
    scaleAsYarn(rope, config, base, defaults.truncates);
  } else if (scheme != "default" && scheme != "none" && scheme != "mrope") {
    config.refuse("rope_type", "default, linear, llama3, yarn, longrope or proportional");
  }
  return rope;
}

/// Pairs take time, row and column in turn, until the last two have had their sections.
static std::vector<int> interleavedAxes(const Config &config, int64_t pairs) {
  const std::vector<int64_t> sections = config.integers("mrope_section");
  if (sections.size() < 3)
    config.refuse("mrope_section", "three numbers");
  std::vector<int> axes(pairs);
  for (int64_t pair = 0; pair < pairs; ++pair)
    axes[pair] = pair / 3 < sections[pair % 3] ? int(pair % 3) : 0;
  return axes;
}

Rope Rope::read(const Scope &model, int64_t headSize, const Defaults &defaults) {
  const Config config =
      model.config.with("rope_parameters").with("full_attention").with("rope_scaling");
  Rope rope = scaled(model, config, headSize, defaults);
  rope.adjacentPairs = hasAdjacentPairs(config);
  if (model.readsImages && config.has("mrope_section"))
    rope.axes = interleavedAxes(config, std::ssize(rope.frequencies));
  if (model.has("rope_freqs"))
    rope.divisors = model.parameter("rope_freqs", {std::ssize(rope.frequencies)});
  return rope;
}

Rope Rope::readLocal(const Scope &model, int64_t headSize, const Defaults &defaults) {
  const Config byType = model.config.with("rope_parameters");
  const double base = model.config.number("rope_local_base_freq", defaults.base);
  if (byType.has("sliding_attention"))
    return scaled(model, byType.only("sliding_attention"), headSize, {base, defaults.share});
  return unscaled(model.config, headSize, headSize, base);
}

static Tensor divisorOfEachColumn(const Rope &rope) {
  const Tensor turned = rope.adjacentPairs ? repeatEach(rope.divisors, 2) : rope.divisors;
  const int64_t still = rope.headSize - 2 * std::ssize(rope.frequencies);
  if (still == 0)
    return turned;
  const Tensor ones = turned.builder->constant(std::vector(still, 1.0F));
  return rope.adjacentPairs ? ir::concat({turned, ones}) : ir::concat({turned, turned, ones});
}

Tensor Rope::apply(Tensor x, int64_t lag) const {
  const int64_t pairs = std::ssize(frequencies), distance = adjacentPairs ? 1 : pairs;
  std::vector<float> columns(headSize, 0.0F), magnitudes(headSize, 1.0F), along(headSize, 0.0F);
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const int64_t first = adjacentPairs ? 2 * pair : pair;
    columns[first] = -frequencies[pair];
    columns[first + distance] = frequencies[pair];
    magnitudes[first] = magnitudes[first + distance] = magnitude;
    along[first] = along[first + distance] = axes.empty() ? 0 : axes[pair];
  }
  Tensor table = x.builder->constant(columns);
  if (divisors)
    table = table / divisorOfEachColumn(*this);
  x = rope(x, table, distance, lag, axes.empty() ? Tensor() : x.builder->constant(along));
  return magnitude == 1 ? x : x * x.builder->constant(magnitudes);
}

} // namespace mlxcel::models
