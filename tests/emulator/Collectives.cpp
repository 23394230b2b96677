// What a warp computes together, and the 16-bit floats that it computes on.
#include "kernels/common/Lanes.h"
#include "tests/emulator/twins/Thread.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace mlxcel::emulator {
namespace {

template <typename T>
T &at(void *const *lanes, unsigned lane) {
  return *static_cast<T *>(lanes[lane]);
}

void forLanes(unsigned mask, const auto &body) {
  for (; mask; mask &= mask - 1)
    body(unsigned(std::countr_zero(mask)));
}

struct Exchange {
  long long given, taken;
  unsigned source;
  Fold fold;
};

long long combine(Fold fold, long long a, long long b) {
  return fold == Fold::Add   ? a + b
         : fold == Fold::Min ? std::min(a, b)
         : fold == Fold::Max ? std::max(a, b)
         : fold == Fold::And ? a & b
                             : a | b;
}

/// PTX's m16n8 layouts. A register packs `Packed` values along k; four lanes cover half of k.
template <typename Sum, int Packed>
void multiply(void *const *lanes, unsigned mask, auto decodeA, auto decodeB) {
  if (mask != ~0U)
    fault("an mma lacks some of its warp's lanes");
  constexpr int Depth = 8 * Packed, Bits = 32 / Packed;
  Sum a[16][Depth], b[Depth][8];
  for (int lane = 0; lane < 32; ++lane)
    for (int half = 0; half < 2; ++half)
      for (int i = 0; i < Packed; ++i) {
        const Fragments &own = at<Fragments>(lanes, lane);
        const int k = (4 * half + lane % 4) * Packed + i;
        a[lane / 4][k] = decodeA(own.a[2 * half] >> Bits * i);
        a[lane / 4 + 8][k] = decodeA(own.a[2 * half + 1] >> Bits * i);
        b[k][lane / 4] = decodeB(own.b[half] >> Bits * i);
      }
  for (int row = 0; row < 16; ++row) {
    Sum products[8] = {};
    for (int k = 0; k < Depth; ++k)
      for (int column = 0; column < 8; ++column)
        products[column] += a[row][k] * b[k][column];
    for (int column = 0; column < 8; ++column) {
      auto *sum = static_cast<Sum *>(at<Fragments>(lanes, row % 8 * 4 + column / 2).sum);
      sum[row / 8 * 2 + column % 2] += products[column];
    }
  }
}

constexpr auto signedByte = [](unsigned bits) { return int(bits << 24) >> 24; };

struct MatrixRow {
  unsigned *fragments;
  uint16_t values[8];
};

template <bool Transposed>
void distributeMatrices(void *const *lanes, unsigned mask) {
  if (mask != ~0U)
    fault("an ldmatrix lacks some of its warp's lanes");
  for (int lane = 0; lane < 32; ++lane)
    for (int matrix = 0; matrix < 4; ++matrix) {
      const auto value = [&](int row, int column) -> unsigned {
        if (Transposed)
          std::swap(row, column);
        return at<MatrixRow>(lanes, 8 * matrix + row).values[column];
      };
      at<MatrixRow>(lanes, lane).fragments[matrix] =
          value(lane / 4, lane % 4 * 2) | value(lane / 4, lane % 4 * 2 + 1) << 16;
    }
}

} // namespace

long long shuffleBits(unsigned mask, long long bits, unsigned sourceLane) {
  Exchange own{.given = bits, .source = sourceLane % 32};
  meetLanes(mask, &own, [](void *const *lanes, unsigned present) {
    forLanes(present, [&](unsigned lane) {
      auto &exchange = at<Exchange>(lanes, lane);
      const unsigned source = exchange.source;
      exchange.taken = present >> source & 1 ? at<Exchange>(lanes, source).given : -1; // Poison.
    });
  });
  return own.taken;
}

long long foldLanes(unsigned mask, long long value, Fold fold) {
  Exchange own{.given = value, .fold = fold};
  meetLanes(mask, &own, [](void *const *lanes, unsigned present) {
    const Exchange &first = at<Exchange>(lanes, std::countr_zero(present));
    long long total = first.given;
    forLanes(present & (present - 1), [&](unsigned lane) {
      total = combine(first.fold, total, at<Exchange>(lanes, lane).given);
    });
    forLanes(present, [&](unsigned lane) {
      auto &exchange = at<Exchange>(lanes, lane);
      exchange.taken = first.fold == Fold::Match ? 0 : total;
      forLanes(first.fold == Fold::Match ? present : 0, [&](unsigned other) {
        exchange.taken |= unsigned(at<Exchange>(lanes, other).given == exchange.given) << other;
      });
    });
  });
  return own.taken;
}

void multiplyHalves(void *const *lanes, unsigned mask) {
  const auto decode = [](unsigned bits) { return kernels::format::ScalarLanes::half(bits); };
  multiply<float, 2>(lanes, mask, decode, decode);
}

void multiplyBFloats(void *const *lanes, unsigned mask) {
  const auto decode = [](unsigned bits) { return std::bit_cast<float>(bits << 16); };
  multiply<float, 2>(lanes, mask, decode, decode);
}

void multiplyBytes(void *const *lanes, unsigned mask) {
  multiply<int, 4>(lanes, mask, [](unsigned bits) { return int(bits & 255); }, signedByte);
}

void multiplySignedBytes(void *const *lanes, unsigned mask) {
  multiply<int, 4>(lanes, mask, signedByte, signedByte);
}

void loadMatrices(unsigned *fragments, const void *row, bool transposed) {
  if (reinterpret_cast<uintptr_t>(row) % 16)
    fault("an ldmatrix row is not aligned to 16 bytes");
  MatrixRow own{fragments, {}};
  std::memcpy(own.values, row, sizeof own.values);
  meetLanes(~0U, &own, transposed ? distributeMatrices<true> : distributeMatrices<false>);
}

float fromHalf(unsigned bits) { return kernels::format::ScalarLanes::half(bits); }

unsigned toHalf(float value) {
  const unsigned sign = std::signbit(value) ? 0x8000 : 0;
  const float magnitude = std::fabs(value);
  if (std::isnan(value))
    return 0x7FFF;
  if (magnitude >= 65520)
    return sign | 0x7C00;
  if (magnitude < 0x1p-14F)
    return sign | unsigned(std::lrint(magnitude * 0x1p24F));
  const unsigned bits = std::bit_cast<unsigned>(magnitude) - ((127 - 15) << 23);
  return sign | (bits + 0xFFF + (bits >> 13 & 1)) >> 13;
}

unsigned toBFloat(float value) {
  const auto bits = std::bit_cast<unsigned>(value);
  return std::isnan(value) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

} // namespace mlxcel::emulator
