#include "runtime/quantize/RowQuantizer.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace mlxcel {
namespace {

// g++ 12 spells it differently on Arm.
#ifdef __aarch64__
using Half = __fp16;
#else
using Half = _Float16;
#endif

void appendHalf(std::string &bytes, float value) {
  const auto half = static_cast<Half>(value);
  bytes.append(reinterpret_cast<const char *>(&half), sizeof half);
}

float roundToHalf(double value) {
  return static_cast<Half>(std::clamp<float>(value, -65504, 65504));
}

/// value = scale * code + bias, with both as a half holds them.
class Line {
public:
  Line(double scale, double bias, int maxCode)
      : scale(roundToHalf(scale)), bias(roundToHalf(bias)),
        inverse(this->scale == 0 ? 0 : 1 / this->scale), maxCode(maxCode) {}

  int code(float value) const {
    return static_cast<int>(std::clamp((value - bias) * inverse + 0.5f, 0.0f, maxCode));
  }

  float error(std::span<const float> values) const {
    float sum = 0;
    for (const float value : values) {
      const float miss = scale * code(value) + bias - value;
      sum += miss * miss;
    }
    return sum;
  }

  /// The least-squares line through the codes that this one gives.
  Line refit(std::span<const float> values) const {
    double codes = 0, squares = 0, sum = 0, products = 0;
    for (const float value : values) {
      const double own = code(value);
      codes += own;
      squares += own * own;
      sum += value;
      products += own * value;
    }
    const auto count = static_cast<double>(values.size());
    const double spread = count * squares - codes * codes;
    const double slope = spread > 0 ? (count * products - codes * sum) / spread : 0;
    return {slope, (sum - slope * codes) / count, static_cast<int>(maxCode)};
  }

  float scale, bias;

private:
  float inverse, maxCode;
};

/// Tries a few steps around the one that spans the values, since rounding favours some by chance.
Line fitLine(std::span<const float> values, int bits) {
  const int maxCode = (1 << bits) - 1;
  const auto [least, most] = std::ranges::minmax(values);
  Line best((most - least) / maxCode, least, maxCode);
  if (bits == 8)
    return best;
  float bestError = best.error(values);
  for (const double extraSteps : {-0.5, -0.25, 0.0, 0.25, 0.5}) {
    const Line line = Line((most - least) / (maxCode + extraSteps), least, maxCode).refit(values);
    if (const float error = line.error(values); error < bestError) {
      best = line;
      bestError = error;
    }
  }
  return best;
}

void appendQ8(std::span<const float> values, std::string &data) {
  const auto [least, most] = std::ranges::minmax(values);
  const float scale = roundToHalf(std::max(-least, most) / 127);
  appendHalf(data, scale);
  for (const float value : values)
    data +=
        static_cast<char>(scale == 0 ? 0 : std::clamp<long>(std::lrint(value / scale), -127, 127));
}

/// Q4_1, or Q5_1, which has a word of the fifth bits before the same nibbles.
void appendNibbles(std::span<const float> values, int bits, std::string &data) {
  const Line line = fitLine(values, bits);
  appendHalf(data, line.scale);
  appendHalf(data, line.bias);
  if (bits == 5) {
    uint32_t fifths = 0;
    for (size_t i = 0; i < 32; ++i)
      fifths |= static_cast<uint32_t>(line.code(values[i]) >> 4) << i;
    data.append(reinterpret_cast<const char *>(&fifths), sizeof fifths);
  }
  for (size_t i = 0; i < 16; ++i)
    data += static_cast<char>((line.code(values[i]) & 15) | line.code(values[i + 16]) << 4);
}

void appendAffine(std::span<const float> values, int bits, EncodedRows &rows) {
  const Line line = fitLine(values, bits);
  appendHalf(rows.scales, line.scale);
  appendHalf(rows.biases, line.bias);
  for (size_t first = 0; first < values.size(); first += 8) {
    uint64_t stream = 0;
    for (int i = 0; i < 8; ++i)
      stream |= static_cast<uint64_t>(line.code(values[first + i])) << i * bits;
    rows.data.append(reinterpret_cast<const char *>(&stream), bits);
  }
}

} // namespace

void quantizeRow(const Format &format, std::span<const float> values, EncodedRows &rows) {
  const size_t size = format.blockWeights();
  for (size_t first = 0; first < values.size(); first += size) {
    const std::span<const float> block = values.subspan(first, size);
    if (format.encoding == Encoding::Q8_0)
      appendQ8(block, rows.data);
    else if (format.encoding == Encoding::Q4_1 || format.encoding == Encoding::Q5_1)
      appendNibbles(block, format.encoding == Encoding::Q4_1 ? 4 : 5, rows.data);
    else
      appendAffine(block, format.bits, rows);
  }
}

} // namespace mlxcel
