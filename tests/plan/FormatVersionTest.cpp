// A bundle's kernels were compiled against one release's memory layouts. If one of these tests
// fails, old bundles would be misread: keep the old layout for them, under its `Contract`.
#include "kernels/common/HandOver.h"
#include "kernels/common/Round.h"
#include "kernels/common/Worker.h"
#include "runtime/bundle/Archive.h"
#include "runtime/bundle/Bundle.h"
#include "runtime/cpu/Tiling.h"
#include "runtime/cuda/Tiling.h"
#include "runtime/plan/DeviceLayout.h"
#include "runtime/plan/HostLayout.h"
#include "runtime/support/Digest.h"
#include "runtime/support/Json.h"
#include "tests/checkpoint/RandomRows.h"
#include "tests/support/ExpectError.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include <random>

namespace mlxcel {
namespace {

constexpr int Rows = 32, Columns = 512;

std::vector<Format> firstFormats() {
  std::vector<Format> formats;
  for (int encoding = int(Encoding::Q8_0); encoding <= int(Encoding::MXFP4); ++encoding)
    formats.push_back({Encoding(encoding)});
  for (const int bits : {2, 3, 4, 5, 6, 8})
    formats.push_back({Encoding::Affine, bits, 64, Encoding::BF16});
  return formats;
}

/// Those that 0.1.0 did not have.
std::vector<Format> laterFormats() {
  std::vector<Format> formats;
  for (const char *name : {"iq1_s", "iq1_m", "int4_g128_bf16", "uint3_g64_f16", "uint8_g256_f32",
                           "fp8_g128_bf16", "nvfp4_g256"})
    formats.push_back(Format::parse(name).value_or(Format()));
  return formats;
}

/// Of what `layOut(format, rows, bytes)` makes of the same random rows in each format.
std::string digestOfLayouts(const std::vector<Format> &formats, const auto &layOut) {
  std::mt19937 random(1);
  std::vector<std::byte> stored(size_t(2) * Rows * Columns);
  std::ranges::generate(stored, [&] { return std::byte(random()); });
  std::string all;
  for (const Format &format : formats) {
    SplitMatrix matrix;
    const StoredRows rows =
        samples::rowsOver(stored.data(), format, Rows, Columns, Columns / 32, matrix);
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
  EXPECT_EQ(Contract::current().weightLayout, 1);
  EXPECT_EQ(digestOfLayouts(firstFormats(), layOut), "2c77d05f8eca71e29867081e30f6d532");
  EXPECT_EQ(digestOfLayouts(laterFormats(), layOut), "e2926b4ace123c6a4949f70af5a83ea3");
}

#ifdef MLXCEL_HAS_CUDA
TEST(FormatVersion, FixesTheWeightsOnAGpu) {
  const auto layOut = [](const Format &format, const StoredRows &rows, std::byte *bytes) {
    cuda::writeTiles(format, Columns, rows, 0, Rows, bytes);
  };
  EXPECT_EQ(digestOfLayouts(firstFormats(), layOut), "7fcb640a5d50d032fda611b9c8e20aa6");
  EXPECT_EQ(digestOfLayouts(laterFormats(), layOut), "66b549704ec76e6630c667194deccb30");
}
#endif

TEST(FormatVersion, FixesWhatKernelsAreHanded) {
  using namespace kernels;
  EXPECT_THAT(
      (std::array{sizeof(Row), sizeof(Segment), sizeof(RopePosition), sizeof(SamplerSettings),
                  sizeof(Worker), sizeof(HandOverFlags), sizeof(HandOverLink),
                  sizeof(kernels::cpu::Matrix), sizeof(LogprobReport)}),
      testing::ElementsAre(32, 20, 12, 8240, 24, 384, 24, 24, 168));
  EXPECT_THAT((std::array{offsetof(Arguments, operand), offsetof(Arguments, pages),
                          offsetof(Arguments, segments), offsetof(Arguments, ropePositions),
                          offsetof(Arguments, draws), offsetof(Arguments, masks),
                          offsetof(Arguments, isPrefill), offsetof(Arguments, logprobs),
                          offsetof(Arguments, round), offsetof(Arguments, report),
                          offsetof(Arguments, turn)}),
              testing::ElementsAre(40, 360, 368, 376, 384, 392, 400, 408, 416, 424, 432));
  EXPECT_THAT((std::array{offsetof(Row, pending), offsetof(Row, ticket), offsetof(Row, masked),
                          offsetof(Row, logprobs), offsetof(Row, bypassed)}),
              testing::ElementsAre(20, 24, 26, 27, 28));
  EXPECT_THAT((std::array{sizeof(Draw), sizeof(Proposal), sizeof(RoundOrders), sizeof(RoundBoard),
                          sizeof(RoundReport)}),
              testing::ElementsAre(8, 32, 3340, 4376, 63496));
  EXPECT_THAT((std::array{CacheBlock, Tickets, CounterCount, FloatPitch}),
              testing::ElementsAre(64, 4, 1024, 64));
  using enum Encoding;
  EXPECT_THAT((std::array{int(Affine), int(IQ1_S), int(IQ1_M), int(Int), int(ZeroPoint), int(FP8),
                          int(NVFP4)}),
              testing::ElementsAre(22, 23, 24, 25, 26, 27, 28));
}

/// This text is never edited. It has every field of version 2, none at its default.
constexpr std::string_view PlanOfVersion2 = R"({
  "origin": {"fingerprints": ["f", "g"], "hostIsa": "x86_64 avx2", "cudaLibrary": "other", "options": {
    "fuse": false, "decodeRows": 4, "drafter": "mtp", "cpuExpertLayers": 2, "target": TARGET}},
  "plan": {"target": TARGET, "scratchBytes": 9, "properties": {"context": 64},
    "rewindsOneStepOnly": true, "ringSlack": 32,
    "contract": {"argumentBytes": 400, "weightLayout": 1, "sequenceRows": 2, "sampledStride": 4,
                 "mailboxWordsPerRow": 16},
    "buffers": [
      {"kind": "weight", "name": "w", "multiplied": true, "onHost": true, "bytes": 5, "slice": {
        "checkpoint": 1, "tensor": "t", "experts": 2, "firstRow": 3, "rows": 4, "columns": 64,
        "format": {"encoding": 22, "bits": 4, "group": 64, "scales": 1}}},
      {"kind": "state", "role": "page_table",
       "state": {"kind": "flat", "bytes": 4, "format": {"encoding": 1}}},
      {"kind": "constant", "values": [0.5]}, {"kind": "exchange", "rowBytes": 8}],
    "modules": [{"name": "m", "onHost": true, "binary": "0123456789abcdef0123456789abcdef.so"}, {
      "binary": "0123456789abcdef0123456789abcdef.cubin"}],
    "functions": [{"name": "f", "module": 1, "threads": 32, "sharedBytes": 1, "registers": 2,
      "spillBytes": 3, "staticSharedBytes": 4,
      "grid": [{"base": 2, "divisor": 3, "multiplier": 4, "extra": 5}, {}, {}]}],
    "kernels": [{}, {"name": "k", "kind": "matvec", "category": "head", "key": "abc",
      "tiles": {"warps": 8}, "mainPhase": 1, "onHost": true, "bytes": 1, "bytesPerPosition": 2,
      "window": 3, "phases": [{"function": 0}, {"gemm": {"weightOperand": 0, "weightOffset": 1,
        "inputOffset": 2, "resultOffset": 3, "rows": 4, "columns": 5, "weightPitch": 6,
        "inputPitch": 7, "resultPitch": 8}}]}],
    "entries": [{"kind": "draft", "inputs": [{"role": "draft_input", "buffer": 3}],
                 "outputs": [{"role": "logits", "buffer": 3}]}],
    "programs": [{"entry": "draft", "mode": "score", "rows": 2, "launches": [{"kernel": 1,
      "operands": [{"buffer": 2, "offset": 16}, {}, {}], "action": {"fetch": {"experts": 2}},
      "overlapsPredecessor": false}]}]}})";
constexpr std::string_view TargetOfVersion2 = R"({"name": "sm_89", "isa": "sm_90",
  "prefillRows": 512, "fuseRouting": false, "multiprocessors": 1, "threadsPerMultiprocessor": 2,
  "sharedBytesPerBlock": 3, "sharedBytesPerMultiprocessor": 4, "l2Bytes": 5,
  "dependentLaunch": true, "sharesHostMemory": true})";

Json planOfVersion2() {
  std::string text(PlanOfVersion2);
  for (size_t at = 0; (at = text.find("TARGET")) != text.npos;)
    text.replace(at, 6, TargetOfVersion2);
  return parseJson(text, "plan");
}

StoredPlan parseFields(const Json &fields) {
  std::string bytes;
  Json::to_cbor(fields, bytes);
  return parsePlan(sealEnvelope("plan", 2, bytes));
}

TEST(FormatVersion, APlanOfVersion2OpensWhole) {
  const std::string written = serializePlan(parseFields(planOfVersion2()));
  const Json again = parseCbor(openEnvelope("plan", written).fields, "plan").flatten();
  const Json original = planOfVersion2().flatten();
  for (const auto &[path, value] : original.items())
    if (!value.is_null())
      EXPECT_EQ(again.value(path, Json()), value) << path;
}

TEST(FormatVersion, AFieldThatIsAddedLeavesOtherPlansReadable) {
  // As if this plan were from before the field, and then from after another.
  Json fields = planOfVersion2();
  Json &launch = fields["plan"]["programs"][0]["launches"][0];
  launch.erase("overlapsPredecessor");
  launch["stream"] = {{"priority", 3}};
  const Launch read = parseFields(fields).plan.programs[0].launches[0];
  EXPECT_EQ(read.overlapsPredecessor, Launch().overlapsPredecessor);
  EXPECT_EQ(std::get<Launch::Fetch>(read.action).experts, 2);
  EXPECT_EQ(read.operands[0].offset, 16U);
}

TEST(FormatVersion, WhatOnlyALaterVersionCanRunIsRefusedByName) {
  const auto parseWith = [](const char *path, const Json &value) {
    Json fields = planOfVersion2();
    fields[Json::json_pointer(path)] = value;
    return parseFields(fields);
  };
  EXPECT_ERROR(parseWith("/plan/programs/0/launches/0/action", {{"teleport", nullptr}}),
               "it uses 'teleport'");
  EXPECT_ERROR(parseWith("/plan/entries/0/kind", "dream"), "it uses 'dream'");
  EXPECT_ERROR(parseWith("/plan/contract/argumentBytes", 4000), "a later version");
  EXPECT_ERROR(parseWith("/plan/contract/weightLayout", 99), "a later version");
  EXPECT_ERROR(parseWith("/plan/buffers", 7), "it is damaged");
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
