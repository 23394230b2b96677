#include "tests/backend/RandomModel.h"

#include <cmath>

namespace mlxcel::reference {
namespace {

using ir::Tensor;

class RandomModel {
public:
  explicit RandomModel(int seed) : random(seed) {}

  Graph build() {
    const int64_t width = pick({96, 160, 192, 256, 352}), vocabulary = 37 + 2 * pick(150);
    Tensor x = gather(weight(vocabulary, width)) * std::sqrt(width);
    x = x + linear(width, attend(norm(x)));
    x = x + linear(width, recur(norm(x)));
    x = x + route(norm(x));
    maker.builder.sample(linear(vocabulary, norm(x)));
    return maker.finish();
  }

private:
  int64_t pick(int64_t count) { return static_cast<int64_t>(random() % count); }
  int64_t pick(std::initializer_list<int64_t> choices) {
    return choices.begin()[pick(std::ssize(choices))];
  }

  ir::Weight weight(int64_t rows, int64_t columns, int64_t experts = 1) {
    static const char *const Formats[] = {
        "q4_k", "q6_k", "q8_0", "q5_0", "iq4_nl", "q4_1", "affine4_g64_bf16", "affine3_g32_f16",
        "f16"};
    while (true)
      if (const char *name = Formats[pick(std::size(Formats))];
          columns % Format::parse(name)->blockWeights() == 0)
        return maker.weight(name, rows, columns, experts);
  }

  Tensor linear(int64_t rows, Tensor x) { return matmul(weight(rows, x.width()), x); }

  Tensor norm(Tensor x, int64_t span = 0) {
    const Tensor scale = maker.parameter(span ? span : x.width(), 0.75, 0.25);
    return rmsNorm(x, 1e-5F, span) * scale;
  }

  Tensor attend(Tensor x) {
    const int64_t kvHeads = pick({1, 2, 3}), heads = kvHeads * pick({1, 3, 5, 7, 9});
    const int64_t size = pick({16, 40, 48, 80, 96, 112, 160}), window = pick({0, 5, 33, 64});
    const int64_t distance = pick({1, size / 4, size / 2});
    std::vector<float> frequencies(size);
    for (int64_t column = 0; column < size; ++column) {
      const int64_t pair = column / (2 * distance) * distance + column % distance;
      frequencies[column] = (column / distance % 2 ? 1.0F : -1.0F) / (1 + pair);
    }
    const auto turned = [&](int64_t count) {
      const Tensor normed = norm(linear(count * size, x), size);
      return rope(normed, maker.builder.constant(frequencies), distance);
    };
    const Tensor q = turned(heads) * (2 / std::sqrt(size)), k = turned(kvHeads);
    const Tensor v = linear(kvHeads * size, x);
    ir::State cache = maker.builder.cache("cache", kvHeads, size, window);
    return attention(q, k, v, cache);
  }

  Tensor recur(Tensor x) {
    const int64_t keyHeads = pick({1, 2, 3}), heads = keyHeads * pick({1, 2, 3});
    const int64_t keySize = pick({8, 24, 48, 80, 96}), valueSize = pick({12, 32, 40, 96});
    const int64_t keys = keyHeads * keySize, channels = 2 * keys + heads * valueSize;
    const Tensor projected = linear(channels, x), gate = linear(heads * valueSize, x);
    const Tensor decay = exp(softplus(linear(heads, x)) * -0.25F);
    const Tensor rate = pick(3) ? sigmoid(linear(heads, x)) : Tensor();

    ir::State history = maker.builder.history("history", channels);
    ir::State state = maker.builder.recurrentState("state", heads, keySize, valueSize);
    const Tensor taps = maker.parameter(channels * pick({2, 4, 5}), 0, 1);
    const Tensor mixed = silu(conv1d(projected, taps, history));
    const Tensor y =
        ir::recurrence({l2Norm(slice(mixed, 0, keys), 1e-6F, keySize),
                        l2Norm(slice(mixed, keys, keys), 1e-6F, keySize),
                        slice(mixed, 2 * keys, heads * valueSize), decay, rate, pick(2) == 1},
                       state);
    return norm(y, valueSize) * silu(gate);
  }

  Tensor route(Tensor x) {
    const int64_t experts = pick({6, 11, 37}), chosen = pick({1, 3, 5});
    const int64_t width = pick({32, 96, 160, 256});
    const ir::TopK routing = topK(linear(experts, x), chosen, true);
    const Tensor gate = matmulEach(weight(width, x.width(), experts), routing.ids, x);
    const Tensor up = matmulEach(weight(width, x.width(), experts), routing.ids, x);
    const Tensor hidden = silu(gate) * up;
    return matmulSummed(weight(x.width(), width, experts), routing.ids,
                        hidden * repeatEach(routing.values, width));
  }

  std::mt19937 random;
  GraphMaker maker;
};

} // namespace

Graph randomModel(int seed) { return RandomModel(seed).build(); }

} // namespace mlxcel::reference
