// A bundle's kernels were compiled against one release's memory layouts. If one of these tests
// fails, old bundles would be misread: raise `ArchiveVersion`, and only then the expected values.
#include "kernels/common/HandOver.h"
#include "kernels/common/Sampling.h"
#include "kernels/cpu/Worker.h"
#include "runtime/bundle/Archive.h"
#include "runtime/bundle/Bundle.h"
#include "runtime/cpu/Tiling.h"
#include "runtime/cuda/Tiling.h"
#include "runtime/plan/DeviceLayout.h"
#include "runtime/plan/HostLayout.h"
#include "runtime/support/Digest.h"

#include <gmock/gmock.h>

#include <random>

namespace mlxcel {
namespace {

static_assert(ArchiveVersion == 1, "the values below are of this version");

constexpr int Rows = 32, Columns = 512;

std::vector<Format> quantisedFormats() {
  std::vector<Format> formats;
  for (int encoding = int(Encoding::Q8_0); encoding <= int(Encoding::MXFP4); ++encoding)
    formats.push_back({Encoding(encoding)});
  for (const int bits : {2, 3, 4, 5, 6, 8})
    formats.push_back({Encoding::Affine, bits, 64, Encoding::BF16});
  return formats;
}

/// Of what `layOut(format, rows, bytes)` makes of the same random rows in every format.
std::string digestOfLayouts(const auto &layOut) {
  std::mt19937 random(1);
  std::vector<std::byte> stored(size_t(2) * Rows * Columns);
  std::ranges::generate(stored, [&] { return std::byte(random()); });
  std::string all;
  for (const Format &format : quantisedFormats()) {
    const StoredRows rows{{stored.data(), stored.data() + 2, stored.data() + 4},
                          format.rowBytes(Columns),
                          Columns / 32};
    std::string bytes(stored.size(), 0);
    layOut(format, rows, reinterpret_cast<std::byte *>(bytes.data()));
    all += bytes;
  }
  return digest({all});
}

TEST(FormatVersion, FixesTheWeightsOnTheCpu) {
  const auto layOut = [](const Format &format, const StoredRows &rows, std::byte *bytes) {
    cpu::tileRows(format, rows, 0, Rows, Columns, hostTileLayout(format, {.isa = "avx512"}), bytes);
  };
  EXPECT_EQ(digestOfLayouts(layOut), "2c77d05f8eca71e29867081e30f6d532");
}

#ifdef MLXCEL_HAS_CUDA
TEST(FormatVersion, FixesTheWeightsOnAGpu) {
  const auto layOut = [](const Format &format, const StoredRows &rows, std::byte *bytes) {
    cuda::writeTiles(format, Columns, rows, 0, Rows, bytes);
  };
  EXPECT_EQ(digestOfLayouts(layOut), "7fcb640a5d50d032fda611b9c8e20aa6");
}
#endif

TEST(FormatVersion, FixesWhatKernelsAreHanded) {
  using namespace kernels;
  EXPECT_THAT(
      (std::array{sizeof(Row), sizeof(Arguments), sizeof(SamplerSettings), sizeof(Worker),
                  sizeof(HandOverFlags), sizeof(HandOverLink), sizeof(kernels::cpu::Matrix)}),
      testing::ElementsAre(32, 360, 8240, 24, 384, 24, 24));
  EXPECT_THAT(
      (std::array{MaxDecodeRows, CacheBlock, Tickets, CounterCount, MailboxWords, FloatPitch}),
      testing::ElementsAre(8, 64, 4, 1024, 1 << 22, 64));
}

TEST(FormatVersion, FixesAPlansFields) {
  StoredPlan stored;
  stored.plan = {.buffers = {Buffer()},
                 .modules = {Module()},
                 .functions = {Function()},
                 .kernels = {{.phases = {{.gemm = Gemm()}}}},
                 .programs = {{.launches = {{.operands = {Operand()}}}}}};
  EXPECT_EQ(digest({serializePlan(stored)}), "079096a39b87e8d1dc7a69157c747e28");
}

/// This text is never edited. Every later release must read it whole.
TEST(FormatVersion, AManifestOfVersion1Opens) {
  const TemporaryFolder folder;
  std::filesystem::create_directory(folder.path() / "weights");
  publishFile(folder.path() / "mlxcel-bundle.json", R"({
    "format": 1, "name": "tiny", "source": "owner/tiny", "revision": "v2", "quantize": "q8",
    "checkpoint": ["gone", "weights"], "targets": ["cpu", "sm_89"], "from_ir": false,
    "plans": ["cpu.plan", "sm_89.plan"], "run": {"stop": ["a", "b"]}, "cpu_moe": 3})");

  const Bundle bundle = readBundle(folder.path());
  const ModelSettings &settings = bundle.model.settings;
  EXPECT_EQ(bundle.model.name, "tiny");
  EXPECT_TRUE(std::filesystem::equivalent(bundle.model.checkpoint, folder.path() / "weights"));
  EXPECT_THAT(bundle.planFiles, testing::ElementsAre("cpu.plan", "sm_89.plan"));
  EXPECT_THAT((std::array{settings.source, settings.revision, settings.quantize}),
              testing::ElementsAre("owner/tiny", "v2", "q8"));
  EXPECT_THAT(settings.targets, testing::ElementsAre("cpu", "sm_89"));
  EXPECT_THAT(settings.run.at("stop"), testing::ElementsAre("a", "b"));
  EXPECT_EQ(settings.cpuMoeLayers, 3);
}

} // namespace
} // namespace mlxcel
