// Floats keep every bit on their way through a dump and into generated source. No device is needed.
#include "tests/backend/Rig.h"

#include <bit>
#include <regex>

using namespace mlxcel;
using namespace mlxcel::reference;

namespace {

using Bits = std::vector<uint32_t>;

/// The awkward floats, then random ones, each with both signs.
Bits samples(size_t count) {
  Bits bits = {0,          1,          0x007FFFFF,
               0x00800000,                         // Zero, and the ends of the denormals.
               0x7F7FFFFF, 0x7F800000,             // The largest, and infinity.
               0x7FC00000, 0x7FC12345, 0x7F800001, // Quiet and signalling NaNs.
               0x15AE43FD, // 7.038531e-26, which changes if it is read by way of a double.
               0x4B800001, 0x3F800001, 0x501502F9};
  for (std::mt19937 random(1); bits.size() < count;)
    bits.push_back(random() >> (bits.size() % 16 ? 1 : 9));
  for (size_t i = 0; i < count; ++i)
    bits.push_back(bits[i] | 0x80000000);
  return bits;
}

/// `planOf` prints the module and parses it again.
Plan planThroughText(GraphMaker &maker, ir::Tensor result) {
  maker.builder.output("y", result);
  return planOf(maker.finish(), {.target = cpuTarget(), .decodeRows = 1});
}

Bits constantOf(const Plan &plan) {
  Bits bits;
  for (const float value : plan.buffers.at(plan.findBuffer("constant")).values)
    bits.push_back(std::bit_cast<uint32_t>(value));
  return bits;
}

/// The literals that the first kernel adds, as a C++ compiler reads them.
Bits addendsOf(const Plan &plan) {
  const std::regex addend(R"( \+ (?:math::asFloat\((0x\w+)U\)|(-?\d+\.\d*(?:e[-+]\d+)?)F);)");
  std::string source = plan.modules.front().source;
  source.resize(source.find(" store(")); // It repeats the arithmetic.
  Bits bits;
  for (std::sregex_iterator at(source.begin(), source.end(), addend), end; at != end; ++at)
    bits.push_back((*at)[1].matched
                       ? uint32_t(std::stoul(at->str(1), nullptr, 16))
                       : std::bit_cast<uint32_t>(std::strtof(at->str(2).c_str(), nullptr)));
  return bits;
}

TEST(FloatText, KeepsAConstantTensor) {
  const Bits bits = samples(10000);
  std::vector<float> values;
  for (const uint32_t each : bits)
    values.push_back(std::bit_cast<float>(each));
  GraphMaker maker;
  const ir::Tensor sum = maker.builder.input("x", 1) + maker.builder.constant(values);
  EXPECT_EQ(constantOf(planThroughText(maker, sum)), bits);
}

TEST(FloatText, KeepsAHooksConstants) {
  const Bits bits = samples(64);
  GraphMaker maker;
  ir::Tensor x = maker.builder.input("x", 4);
  for (const uint32_t each : bits)
    x = x + std::bit_cast<float>(each);
  EXPECT_EQ(addendsOf(planThroughText(maker, x)), bits);
}

TEST(FloatText, KeepsANormsEpsilon) {
  for (const uint32_t each : samples(24)) {
    GraphMaker maker;
    const ir::Tensor normed = rmsNorm(maker.builder.input("x", 4), std::bit_cast<float>(each));
    const Bits found = addendsOf(planThroughText(maker, normed));
    ASSERT_FALSE(found.empty());
    EXPECT_EQ(found.front(), each);
  }
}

} // namespace
