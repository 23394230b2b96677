// How long a piece a plan takes. No device is needed, and no weight exists.
#include "runtime/plan/Drafting.h"
#include "tests/backend/Rig.h"

using namespace mlxcel;
using namespace mlxcel::reference;
using ir::Tensor;

namespace {

/// Attention, a stack of square matrices and a head. Prefill runs the stack only for a drafter.
Plan planWith(std::string_view target, int layers, int window = 0, int drafterWindow = 0) {
  constexpr int64_t Width = 16384;
  GraphMaker maker;
  Tensor x = maker.builder.input("x", Width);
  ir::State cache = maker.builder.cache("cache", 1, 64, window);
  const Tensor head = slice(x, 0, 64);
  x = repeatEach(attention(head, head, head, cache), Width / 64);
  for (int layer = 0; layer < layers; ++layer)
    x = matmul(maker.builder.weight(
                   {0, std::to_string(layer), Format::parse("q4_k").value(), 1, 0, Width, Width}),
               x);
  maker.builder.sample(matmul(
      maker.builder.weight({0, "head", Format::parse("q4_k").value(), 1, 0, 8 * Width, Width}), x));
  if (drafterWindow) {
    maker.builder.output("hidden", x);
    // So wide that it would shorten the pieces, if it counted.
    maker.builder.output(
        "projected",
        matmul(maker.builder.weight({1, "fc", Format::parse("q4_k").value(), 1, 0, 8 * Width, 256}),
               slice(x, 0, 256)));
    ir::Builder drafter(maker.module, DraftContextEntry);
    const Tensor own = drafter.input("own", 64);
    ir::State ring = drafter.cache("drafter", 1, 64, drafterWindow);
    ir::append(own, own, ring);
  }
  return planOf(maker.finish(), {.target = namedTarget(target), .decodeRows = 1});
}

int pieceOf(std::string_view target, int layers, int window = 0, int drafterWindow = 0) {
  return planWith(target, layers, window, drafterWindow).usualPieceRows();
}

int longestPieceOf(std::string_view target, int layers, int window = 0) {
  return planWith(target, layers, window).mostRows(Entry::Kind::Generate, Mode::Prefill);
}

TEST(PieceLength, GrowsWithTheWeightsUpToTheTargets) {
  EXPECT_EQ(pieceOf("sm_90", 20), 1024);
  EXPECT_EQ(pieceOf("sm_90", 40), 2048);
  EXPECT_EQ(pieceOf("sm_90", 120), 4096);
  EXPECT_EQ(pieceOf("sm_121", 120), 2048);
  EXPECT_EQ(pieceOf("cpu", 120), 256);
}

TEST(PieceLength, AtMostDoublesALongWindowsRing) {
  EXPECT_EQ(pieceOf("sm_90", 60, 128), 1024);
  EXPECT_EQ(pieceOf("sm_90", 60, 3000), 2048);
}

TEST(PieceLength, GrowsOnDemandWithMemoryToSpareAndNoRing) {
  EXPECT_EQ(longestPieceOf("sm_90", 20), 4096);
  EXPECT_EQ(longestPieceOf("sm_90", 20, 128), 1024);
  EXPECT_EQ(longestPieceOf("sm_121", 20), 1024);
}

TEST(PieceLength, IgnoresADrafter) {
  EXPECT_EQ(pieceOf("sm_90", 60), 4096);
  EXPECT_EQ(pieceOf("sm_90", 60, 0, 128), 4096);
}

} // namespace
