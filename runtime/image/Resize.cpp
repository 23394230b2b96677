#include "runtime/image/Resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

namespace mlxcel::image {
namespace {

int reachOf(Filter filter) {
  return filter == Filter::Bilinear ? 1 : filter == Filter::Bicubic ? 2 : 3;
}

double sinc(double x) {
  return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x);
}

double weightAt(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (x >= reachOf(filter))
    return 0;
  if (filter == Filter::Bilinear)
    return 1 - x;
  if (filter == Filter::Lanczos)
    return sinc(x) * sinc(x / 3);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((-0.5 * x + 2.5) * x - 4) * x + 2;
}

/// The old pixels that make one new pixel, along one axis.
struct Taps {
  int first;
  std::vector<float> weights;
};

Taps tapsOf(int index, int from, int to, Filter filter) {
  const double step = double(from) / to, centre = (index + 0.5) * step;
  const double spread = std::max(step, 1.0), reach = reachOf(filter) * spread;
  Taps taps{std::max(int(std::lround(centre - reach)), 0)};
  for (int old = taps.first; old < std::min(int(std::lround(centre + reach)), from); ++old)
    taps.weights.push_back(float(weightAt(filter, (old + 0.5 - centre) / spread)));
  const float total = std::accumulate(taps.weights.begin(), taps.weights.end(), 0.0F);
  for (float &weight : taps.weights)
    weight /= total;
  return taps;
}

/// Sums start from this, so that cutting off their fraction rounds them.
constexpr float Half = 0.5F;

uint8_t toByte(float sum) { return uint8_t(std::clamp(sum, 0.0F, 255.0F)); }

Image resizeAcross(const Image &image, int width, Filter filter) {
  std::vector<Taps> columns;
  columns.reserve(width);
  for (int x = 0; x < width; ++x)
    columns.push_back(tapsOf(x, image.size.width, width, filter));
  Image result({width, image.size.height});
  for (int y = 0; y < image.size.height; ++y)
    for (int x = 0; x < width; ++x) {
      float red = Half, green = Half, blue = Half;
      const uint8_t *old = image.at(columns[x].first, y);
      for (const float weight : columns[x].weights) {
        red += weight * float(*old++);
        green += weight * float(*old++);
        blue += weight * float(*old++);
      }
      std::ranges::copy(std::array{toByte(red), toByte(green), toByte(blue)}, result.at(x, y));
    }
  return result;
}

Image resizeDown(const Image &image, int height, Filter filter) {
  Image result({image.size.width, height});
  std::vector<float> sums(size_t(image.size.width) * Image::Channels);
  for (int y = 0; y < height; ++y) {
    std::ranges::fill(sums, Half);
    const Taps taps = tapsOf(y, image.size.height, height, filter);
    for (int old = taps.first; const float weight : taps.weights)
      std::transform(sums.begin(), sums.end(), image.at(0, old++), sums.begin(),
                     [=](float sum, uint8_t value) { return sum + weight * float(value); });
    std::ranges::transform(sums, result.at(0, y), toByte);
  }
  return result;
}

} // namespace

Image resize(Image image, Size size, Filter filter) {
  // Widening a tall sliver first could take gigabytes, so that one is shortened first.
  constexpr int64_t MostInBetween = 1 << 27;
  if (int64_t{size.width} * image.size.height > MostInBetween)
    image = resizeDown(image, size.height, filter);
  if (image.size.width != size.width)
    image = resizeAcross(image, size.width, filter);
  if (image.size.height != size.height)
    image = resizeDown(image, size.height, filter);
  return image;
}

Image crop(const Image &image, int left, int top, Size size) {
  Image part(size);
  for (int y = 0; y < size.height; ++y)
    std::copy_n(image.at(left, top + y), size.width * Image::Channels, part.at(0, y));
  return part;
}

} // namespace mlxcel::image
