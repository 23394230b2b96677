#include "runtime/bundle/Archive.h"
#include "runtime/bundle/Binaries.h"
#include "runtime/bundle/Bundle.h"
#include "runtime/bundle/CompileCache.h"
#include "runtime/plan/Timeline.h"
#include "runtime/support/Csv.h"
#include "tests/support/ExpectError.h"
#include "tests/support/ScopedEnvironment.h"

namespace mlxcel {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

/// Two launches of `mix`, whose main phase is its second, then one of `attend`.
StoredPlan samplePlan(const Path &binaries, const char *target = "sm_89") {
  StoredPlan stored{{{namedTarget(target)}, {"fingerprint"}}};
  Plan &plan = stored.plan;
  plan.target = stored.origin.options.target;
  plan.buffers = {{.kind = Buffer::Kind::Constant, .values = {1.5F, -0.25F}, .bytes = 8},
                  {.kind = Buffer::Kind::State,
                   .name = "cache",
                   .state = {.kind = StateLayout::Kind::Paged, .bytes = 1ULL << 40}}};
  plan.modules = {
      {.name = "all", .source = "text", .binary = storeBinary(binaries, target, ".cubin")}};
  plan.functions = {{.name = "mix_input"}, {.name = "mix"}, {.name = "attend"}};
  plan.kernels = {
      {.name = "mix", .tiles = {{"rows", -4}}, .phases = {{0}, {1}}, .mainPhase = 1, .bytes = 100},
      {.name = "attend", .phases = {{2}}, .bytes = 7, .bytesPerPosition = 7, .window = 4}};
  plan.programs = {{Entry::Kind::Generate, Mode::Decode, 1, {{0, {{0}}}, {0, {{1, 64}}}, {1, {}}}}};
  return stored;
}

class Stored : public testing::Test {
protected:
  Stored() { environment.set("MLXCEL_CACHE_DIR", folder.path() / "cache"); }

  Bundle bundleAt(const Path &place) {
    fs::create_directories(folder.path() / "home/weights");
    return {place, {folder.path() / "home/weights", "tiny", {.run = {{"stop", {"a", "b"}}}}}};
  }

  TemporaryFolder folder;
  ScopedEnvironment environment;
  StoredPlan stored = samplePlan(folder.path());
};

TEST(Target, IsDataForAnyGpuFromSm80) {
  EXPECT_FALSE(namedTarget("sm_89").dependentLaunch);
  EXPECT_TRUE(namedTarget("sm_121").dependentLaunch);
  EXPECT_EQ(namedTarget("sm_121").sharedBytesPerBlock, 101376);
  EXPECT_EQ(namedTarget("sm_86").isa, "sm_86");
  EXPECT_ERROR(namedTarget("sm_75"), "too old");
  for (const char *name : {"", "gpu", "sm_", "sm_089", "sm_89/../x", "sm_99999999999"})
    EXPECT_ERROR(namedTarget(name), "unknown target");
}

TEST(Target, AScheduleKeepsOnlyWhatTheDeviceHas) {
  const Target target = scheduleFor(namedTarget("sm_90"), namedTarget("sm_89"));
  EXPECT_EQ(target.deviceName(), "sm_89");
  EXPECT_EQ(target.multiprocessors, 132);
  EXPECT_EQ(target.sharedBytesPerBlock, 101376);
  EXPECT_FALSE(target.dependentLaunch);
  EXPECT_ERROR(scheduleFor(namedTarget("sm_89"), cpuTarget()), "between GPUs");
}

TEST_F(Stored, StagesAddUpToTheToken) {
  const Program &program = decodeProgram(stored.plan);
  EXPECT_EQ(tokenBytes(stored.plan, program), 207U);
  EXPECT_EQ(tokenBytes(stored.plan, program, 1000), 228U); // The window holds 4 positions.

  // Two phases start before their predecessors end, and there is one gap.
  const std::vector<TimedPhase> run = {
      {0, 0, 5, 7}, {0, 1, 6, 12}, {1, 0, 13, 14}, {1, 1, 14, 20}, {2, 0, 15, 23}};
  std::vector<TimedPhase> disturbed = run;
  disturbed.back().end = 500;
  const auto stages = timeStages(stored.plan, program, 0, std::vector{run, disturbed, run});
  std::string found;
  for (const TimedStage &stage : stages)
    found += fmt::format("{} x{} {}B {}+{}; ", stage.name, stage.count, stage.bytes, stage.gap,
                         stage.busy);
  EXPECT_EQ(found, "mix_input x2 0B 1+3; mix x2 100B 0+11; attend x1 7B 0+3; ");
}

TEST_F(Stored, APlanComesBackAsItWas) {
  const std::string bytes = serializePlan(stored);
  const StoredPlan read = parsePlan(bytes);
  EXPECT_EQ(serializePlan(read), bytes);
  EXPECT_EQ(read.origin.options, stored.origin.options);
  EXPECT_EQ(read.plan.buffers[0].values, stored.plan.buffers[0].values);
  EXPECT_EQ(read.plan.buffers[1].totalBytes({.pages = 4}), 1ULL << 42);
  EXPECT_EQ(read.plan.kernels[0].tiles.at("rows"), -4);
}

TEST_F(Stored, EveryCutAndEveryChangedByteIsNoticed) {
  const std::string bytes = serializePlan(stored);
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string changed = bytes;
    changed[at] ^= 1 << at % 8;
    EXPECT_THROW(parsePlan(changed), Error) << at;
    EXPECT_THROW(parsePlan(bytes.substr(0, at)), Error) << at;
  }
  EXPECT_ERROR(parsePlan(sealEnvelope("plan", 0, "")), "format version 0");
}

TEST_F(Stored, IndicesAreCheckedEvenUnderAGoodChecksum) {
  const std::function<void(Plan &)> edits[] = {
      [](Plan &plan) { plan.programs[0].launches[0].kernel = 2; },
      [](Plan &plan) { plan.programs[0].launches[0].operands[0].buffer = -1; },
      [](Plan &plan) { plan.programs[0].launches[0].operands.resize(100); },
      [](Plan &plan) { plan.programs[0].rows = plan.contract.sampledStride + 1; },
      [](Plan &plan) { plan.kernels[0].phases[0].function = 3; },
      [](Plan &plan) { plan.functions[0].module = 1; },
      [](Plan &plan) { plan.entries = {{.outputs = {{.buffer = 2}}}}; },
      [](Plan &plan) { plan.contract.sampledStride = 0; },
      [](Plan &plan) { plan.tailRows = 0; },
      [](Plan &plan) { plan.tailRows = 2; },
      [](Plan &plan) { plan.modules[0].binary = "libc.so"; },
      [](Plan &plan) { plan.buffers[0] = {Buffer::Kind::Weight, "w", {.checkpoint = 1}}; }};
  for (const auto &edit : edits) {
    StoredPlan edited = stored;
    edit(edited.plan);
    EXPECT_ERROR(parsePlan(serializePlan(edited)), "is not valid");
  }
}

TEST_F(Stored, APlanFitsOnlyWhatItCanServe) {
  const auto why = [&](const std::function<void(PlanOrigin &)> &edit) {
    PlanOrigin wanted = stored.origin;
    edit(wanted);
    return whyUnfit(stored.origin, wanted);
  };
  EXPECT_EQ(why([](auto &o) { o.options.decodeRows = 1; }), "");
  EXPECT_EQ(why([](auto &o) { o.options.target.multiprocessors = 128; }), "");
  EXPECT_THAT(why([](auto &o) { o.options.target = namedTarget("sm_121"); }),
              HasSubstr("for sm_89"));
  EXPECT_THAT(why([](auto &o) { o.options.target.name = "sm_121"; }), HasSubstr("schedule"));
  EXPECT_THAT(why([](auto &o) { o.options.target.sharedBytesPerBlock = 1; }),
              HasSubstr("features"));
  EXPECT_THAT(why([](auto &o) { o.fingerprints = {"other"}; }), HasSubstr("checkpoint"));
  EXPECT_THAT(why([](auto &o) { o.options.drafter = "mtp"; }), HasSubstr("no drafter"));
  EXPECT_THAT(why([](auto &o) { o.options.fuse = false; }), HasSubstr("fused"));
  EXPECT_THAT(why([](auto &o) { o.options.cpuExpertLayers = 1; }), HasSubstr("experts"));
  EXPECT_THAT(why([](auto &o) { o.cudaLibrary = "emulator"; }), HasSubstr("MLXCEL_CUDA_LIBRARY"));
}

TEST_F(Stored, ACpuPlanFitsACpuThatHasItsInstructions) {
  const PlanOrigin best = originOf({}, {cpuTarget()});
  PlanOrigin foreign = best;
  foreign.hostIsa = "riscv64 portable";
  const PlanOrigin portable = originOf({}, {{.isa = "portable"}});
  EXPECT_EQ(whyUnfit(portable, best), "");
  EXPECT_THAT(whyUnfit(foreign, best), HasSubstr("riscv64"));
  environment.set("MLXCEL_CPU_ISA", "portable");
  EXPECT_EQ(whyUnfit(best, portable).empty(), best.hostIsa == portable.hostIsa);
}

TEST_F(Stored, ADamagedCacheEntryIsAMissAndIsReplaced) {
  const Path binary = cacheModule("key", "machine code", ".so", "log")->binary;
  EXPECT_EQ(findCachedModule("key")->log, "log");
  publishFile(binary, "machine cod");
  EXPECT_FALSE(findCachedModule("key"));
  cacheModule("key", "machine code", ".so", "log");
  EXPECT_EQ(readFile(findCachedModule("key")->binary), "machine code");
}

TEST_F(Stored, TunedTilesAddUpAndBelongToOneTarget) {
  const Target target = namedTarget("sm_89");
  cacheTiles(target, {{"a", {{"rows", 1}}}, {"b", {{"rows", 1}}}});
  cacheTiles(target, {{"b", {{"rows", 2}}}});
  EXPECT_EQ(cachedTiles(target), (TunedTiles{{"a", {{"rows", 1}}}, {"b", {{"rows", 2}}}}));
  EXPECT_TRUE(cachedTiles(namedTarget("sm_121")).empty());
}

TEST_F(Stored, ABundleFindsItsCheckpointMovedAloneOrTogether) {
  const Path root = fs::canonical(folder.path());
  writeBundle(bundleAt(root / "home/b"), {&stored, 1});
  fs::rename(root / "home/b", root / "alone");
  EXPECT_EQ(readBundle(root / "alone").model.checkpoint, root / "home/weights");
  fs::rename(root / "alone", root / "home/b");
  fs::rename(root / "home", root / "away é");
  const Bundle moved = readBundle(root / "away é/b");
  EXPECT_EQ(moved.model.checkpoint, root / "away é/weights");
  EXPECT_THAT(moved.model.settings.run.at("stop"), testing::ElementsAre("a", "b"));

  const Path binary = readBundledPlan(moved, stored.origin).plan.modules[0].binary;
  EXPECT_EQ(binary.parent_path(), root / "away é/b/kernels");
  publishFile(binary, "damaged");
  EXPECT_ERROR(readBundledPlan(moved, stored.origin), "missing or damaged");
}

TEST_F(Stored, APlanWhoseRowsAreLaidOutOtherwiseIsNotRun) {
  stored.plan.contract.argumentBytes = 416;
  writeBundle(bundleAt(folder.path() / "b"), {&stored, 1});
  EXPECT_ERROR(readBundledPlan(readBundle(folder.path() / "b"), stored.origin),
               "development build");
}

TEST_F(Stored, ABundleCarriesItsIr) {
  const Path place = folder.path() / "b";
  for (const char *text : {"old", "new"}) {
    stored.ir = text;
    writeBundle(bundleAt(place), {&stored, 1});
  }
  EXPECT_EQ(readFile(place / readBundle(place).irFiles.at(0)), "new");
  EXPECT_EQ(std::ranges::count_if(fs::directory_iterator(place),
                                  [](const Path &path) { return path.extension() == ".mlir"; }),
            1);
}

TEST_F(Stored, ABundleCarriesItsChatTemplate) {
  const Path root = fs::canonical(folder.path());
  Bundle bundle = bundleAt(root / "b");
  bundle.model.settings.run["chat_template_file"] = {root / "chat.jinja"};
  for (const char *text : {"old", "new"}) {
    publishFile(root / "chat.jinja", text);
    writeBundle(bundle, {&stored, 1});
  }
  fs::remove(root / "chat.jinja");
  fs::rename(root / "b", root / "moved");
  EXPECT_EQ(readFile(readBundle(root / "moved").model.settings.run["chat_template_file"].at(0)),
            "new");
  EXPECT_EQ(std::ranges::count_if(fs::directory_iterator(root / "moved"),
                                  [](const Path &path) { return path.extension() == ".jinja"; }),
            1);
}

TEST_F(Stored, AManifestsCountsAreNotRoundedOrWrapped) {
  const Path place = folder.path() / "b", file = place / "mlxcel-bundle.json";
  Bundle bundle = bundleAt(place);
  bundle.model.settings.cpuMoeLayers = AllLayers;
  writeBundle(bundle, {&stored, 1});
  EXPECT_EQ(readBundle(place).model.settings.cpuMoeLayers, AllLayers);
  const std::string manifest = readFile(file);
  for (const char *key : {"format", "cpu_moe"})
    for (const char *number : {"1.5", "4294967297", "-1", "1e20", "true"}) {
      // The last of two equal keys counts.
      publishFile(file, manifest.substr(0, manifest.rfind('}')) +
                            fmt::format(R"(, "{}": {}}})", key, number));
      EXPECT_ERROR(readBundle(place), fmt::format("'{}' is not an integer", key));
    }
}

TEST_F(Stored, ANewBundleReplacesTheOldAndSparesOtherFiles) {
  const Path place = folder.path() / "b";
  Bundle bundle = bundleAt(place);
  bundle.model.settings.quantize = "q8";
  publishFile(bundle.model.checkpoint / "config.json", "{}");
  writeBundle(bundle, {&stored, 1});
  const Path copy = readBundle(place).model.checkpoint;
  EXPECT_TRUE(copy.string().starts_with(fs::canonical(place).string()));
  EXPECT_EQ(readFile(copy / "config.json"), "{}");

  const char *const others[] = {"notes.plan", "cpu-budget.plan", "kernels/mine.so",
                                "weights-old/x"};
  for (const char *name : others)
    publishFile(place / name, "mine");
  const StoredPlan next = samplePlan(folder.path(), "sm_121");
  writeBundle(bundleAt(place), {&next, 1});
  EXPECT_FALSE(fs::exists(copy) || fs::exists(place / "sm_89.plan"));
  for (const char *name : others)
    EXPECT_TRUE(fs::exists(place / name)) << name;
  EXPECT_ERROR(readBundledPlan(readBundle(place), stored.origin), "it is for sm_121");
}

TEST_F(Stored, CsvKeepsTextAsTextAndSparesOtherTables) {
  EXPECT_EQ(csvLine({"=1+1", "a,\"b\"", "@x\ny", "1.5"}), "'=1+1,\"a,\"\"b\"\"\",\"'@x\ny\",1.5\n");
  const Path path = folder.path() / "table.csv";
  publishFile(path, "a,b\r\n1,2");
  CsvFile(path, {"a", "b"}).append({"3", "4"});
  EXPECT_ERROR(CsvFile(path, {"c"}), "other columns");
  EXPECT_EQ(readFile(path), "a,b\r\n1,2\n3,4\n");
}

} // namespace
} // namespace mlxcel
