#include "models/layers/Mamba.h"

#include "models/Converted.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace mlxcel::models {

static Tensor limitTimeStep(const Config &config, Tensor dt) {
  constexpr double Largest = std::numeric_limits<float>::max();
  const std::vector<double> limits = config.numbers("time_step_limit");
  if (limits.empty())
    return dt;
  if (limits.size() != 2 || !(limits[0] <= limits[1] && std::abs(limits[0]) < Largest))
    config.refuse("time_step_limit", "a lower and an upper limit");
  if (limits[0] <= 0 && limits[1] >= Largest)
    return dt;
  return clamp(dt, limits[0], std::min(limits[1], Largest));
}

Tensor mamba(const Scope &w, int64_t inner, int64_t normGroups, Tensor input) {
  const Config &config = w.config;
  const int64_t heads = config.size("mamba_n_heads"), groups = config.size("mamba_n_groups", 1);
  const int64_t stateSize = config.size("mamba_d_state");
  const int64_t headSize = inner / heads, keys = groups * stateSize, channels = inner + 2 * keys;
  if (inner % heads || heads % groups)
    config.refuse("mamba_n_heads", "a divisor of the inner width and a multiple of the groups");

  const auto [gate, xBC, step] = w.linears("mamba.in_proj", {{inner}, {channels}, {heads}}, input);

  w.locate("mamba");
  ir::State history = w.builder().history(w.label("history"), channels);
  const Tensor taps = w.parameter("mamba.conv1d", {channels, config.size("mamba_d_conv")});
  const Tensor mixed = silu(w.addBias("mamba.conv1d", conv1d(xBC, taps, history)));
  const Tensor x = slice(mixed, 0, inner);
  const Tensor dt = limitTimeStep(config, softplus(step + w.parameter("mamba.dt_bias", {heads})));

  const Tensor rate = decayRates(w, "mamba.A_log", heads);
  ir::State state = w.builder().recurrentState(w.label("state"), heads, stateSize, headSize);
  Tensor y = ir::recurrence({.query = slice(mixed, inner + keys, keys),
                             .key = slice(mixed, inner, keys),
                             .value = x * repeatEach(dt, headSize),
                             .decay = exp(dt * rate)},
                            state);
  y = y + x * repeatEach(w.parameter("mamba.D", {heads}), headSize);
  y = rmsNorm(y * silu(gate), w.epsilon, inner / normGroups);
  y = w.addBias("mamba.norm", y * groupNormWeight(w, "mamba.norm", normGroups, inner));
  return w.linear("mamba.out_proj", input.width(), y);
}

} // namespace mlxcel::models
