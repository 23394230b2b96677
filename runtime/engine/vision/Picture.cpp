#include "runtime/engine/vision/Picture.h"

#include "kernels/common/Sampling.h"

#include <algorithm>

namespace mlxcel::engine {

const Picture *wholePictureAround(std::span<const Picture> pictures, int position) {
  const auto found = std::ranges::upper_bound(pictures, position, {}, &Picture::end);
  const bool divides = found != pictures.end() && found->isSeenWhole && found->first < position;
  return divides ? &*found : nullptr;
}

kernels::RopePosition ropePositionOf(std::span<const Picture> pictures, int position) {
  int shift = 0;
  for (const Picture &picture : pictures) {
    if (!picture.hasAxes || position < picture.first)
      break;
    const int start = picture.first + shift, block = position - picture.first;
    if (position < picture.end())
      return {{start, start + block / picture.columns, start + block % picture.columns}};
    shift += std::max(picture.rows, picture.columns) - picture.rows * picture.columns;
  }
  return {{position + shift, position + shift, position + shift}};
}

std::vector<int32_t> identitiesOf(std::span<const int32_t> tokens,
                                  std::span<const Picture> pictures) {
  std::vector<int32_t> identities(tokens.begin(), tokens.end());
  for (const Picture &picture : pictures)
    for (int position = picture.first; position < std::min(picture.end(), int(tokens.size()));
         ++position)
      identities[position] = int32_t(kernels::mixBits(picture.digest + position) | 1U << 31);
  return identities;
}

} // namespace mlxcel::engine
