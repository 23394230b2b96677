// MLX: `LAYER.weight` is U32 bit streams, with `.scales` and, in the affine mode, `.biases`.
#include "runtime/checkpoint/schemes/Layer.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace mlxcel {
namespace {

/// The layer's own, or else the model's.
const Json &setting(const Layer &layer, const std::string &key) {
  const Json &all = *layer.scheme.settings, &own = jsonMember(all, layer.stem);
  return jsonMember(own.contains(key) ? own : all, key);
}

int size(const Layer &layer, const std::string &key) {
  const Json &value = setting(layer, key);
  if (!value.is_number_unsigned() || value > 1 << 16)
    layer.refuse(fmt::format("config.json has no valid quantization.{}", key));
  return value.get<int>();
}

Format readAffine(Layer &layer) {
  const ListedTensor &scales = layer.get({".scales"}, "float");
  const Format format{Encoding::Affine, size(layer, "bits"), size(layer, "group_size"),
                      scales.format().value_or(Format()).encoding};
  if (!format.isSupported())
    layer.refuse(
        fmt::format("it has {} bits in groups of {}; 2 to 8 bits in groups of 32, 64 or 128 "
                    "are supported",
                    format.bits, format.group));
  if (layer.codes.columns() * 4 != scales.columns() * format.blockBytes())
    layer.refuse(fmt::format("weight {} and {} do not fit {} bits in groups of {}",
                             shapeText(layer.codes.shape), scales.describe(), format.bits,
                             format.group));
  layer.setSize(layer.codes.shape.end()[-2], scales.columns() * format.group);
  layer.matrix.scales = layer.byGroup(scales, format.group);
  layer.matrix.offsets = layer.byGroup(layer.get({".biases"}, scales.type), format.group);
  return format;
}

/// Their scales are bytes, and a row's count of them tells the two modes apart.
Format readFloatMode(Layer &layer, const ListedTensor &scales) {
  layer.setSize(layer.codes.shape.end()[-2], layer.codes.columns() * 8);
  const int64_t columns = layer.matrix.columns;
  const bool isNvfp4 = scales.columns() == columns / 16;
  layer.matrix.scales = layer.byGroup(scales, isNvfp4 ? 16 : 32);
  if (isNvfp4 && !layer.typeOf(".global_scale").empty()) {
    // It is the largest weight, which has the largest E4M3 and the largest E2M1.
    layer.setFactor(layer.get({".global_scale"}, "float"));
    layer.matrix.factorUnit = 1.0F / (448 * 6);
  }
  return isNvfp4 ? Format{Encoding::NVFP4, 4, largestGroup(columns, columns), Encoding::F32}
                 : Format{Encoding::MXFP4};
}

} // namespace

void readMlx(Layer &layer) {
  const bool hasByteScales = layer.typeOf(".scales") == "U8";
  layer.finish(layer.codes.name, hasByteScales ? readFloatMode(layer, layer.get({".scales"}, "U8"))
                                               : readAffine(layer));
}

} // namespace mlxcel
