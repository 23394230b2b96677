// mlxcel-compile, its bundles and its cache, in good weather and bad.
#include "codegen/toolchain/Toolchain.h"
#include "runtime/bundle/PlanFile.h"
#include "runtime/cuda/CudaDevice.h"
#include "tests/compile/Programs.h"

#include <future>

namespace mlxcel {
namespace {

using testing::Not;

void forEachFile(const Path &folder, const std::function<void(const Path &)> &visit) {
  for (const Path &path : std::vector<Path>(fs::recursive_directory_iterator(folder), {}))
    if (fs::is_regular_file(path))
      visit(path);
}

void expectClose(const Json &one, const Json &other, double tolerance) {
  ASSERT_EQ(one.size(), other.size());
  for (size_t index = 1; index < one.size(); ++index)
    EXPECT_NEAR(one[index].get<double>(), other[index].get<double>(), tolerance) << index;
}

TEST(Toolchain, AModuleDependsOnTheHeadersThatItIncludes) {
  std::vector<std::string_view> names;
  for (const EmbeddedHeader &header : includedHeaders("#include \"kernels/common/Arguments.h\"\n"))
    names.push_back(header.name);
  EXPECT_THAT(names, testing::ElementsAre("kernels/common/Arguments.h", "kernels/common/State.h",
                                          "kernels/common/Platform.h"));
}

TEST(Toolchain, ReadsEachFunctionsOwnFigures) {
  const char *log = "ptxas info : Compiling entry function 'mix_input' for 'sm_89'\n"
                    "  16 bytes stack frame, 12 bytes spill stores, 20 bytes spill loads\n"
                    "ptxas info : Used 255 registers, used 1 barriers\n"
                    "ptxas info : Compiling entry function 'mix' for 'sm_89'\n"
                    "  0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\n"
                    "ptxas info : Used 40 registers, 1024 bytes smem, 720 bytes cmem[0]\n";
  const auto figures = [&](const char *name) {
    Function function{name};
    readPtxasFigures(log, function);
    return std::tuple(function.registers, function.spillBytes, function.staticSharedBytes);
  };
  EXPECT_EQ(figures("mix_input"), std::tuple(255, 12, 0));
  EXPECT_EQ(figures("mix"), std::tuple(40, 0, 1024));
}

/// Its tiles are so small that a large GPU's ring of them could outrun the pages at hand.
TEST_F(Programs, ANarrowLatentCacheOfCodesCompilesForALargeGpu) {
  if (!hasNvrtc())
    GTEST_SKIP() << "there is no NVRTC";
  const Path latent = reference::loadTwin("glm4_moe_lite").checkpoint.writeFolder()->path();
  const Outcome outcome = compile({latent, "--target", "sm_90", "--kv-cache", "q4"});
  EXPECT_EQ(outcome.status, 0) << outcome.notes;
}

TEST_F(Programs, AGpusPlanNamesTheCpuOnlyIfItHasKernelsForIt) {
  if (!hasNvrtc())
    GTEST_SKIP() << "there is no NVRTC";
  const auto whyUnfitElsewhere = [&](const Path &checkpoint) {
    compile({checkpoint, "--target", "sm_89"}).json();
    const PlanOrigin stored = parsePlan(readFile(bundle / "sm_89.plan")).origin;
    PlanOrigin elsewhere = stored;
    elsewhere.hostIsa = "riscv64 portable";
    const Checkpoint file(checkpoint);
    EXPECT_EQ(whyUnfit(stored, originOf(std::array{&file}, stored.options)), "");
    return whyUnfit(stored, elsewhere);
  };
  EXPECT_EQ(whyUnfitElsewhere(model), "");
  EXPECT_THAT(whyUnfitElsewhere(reference::loadTwin("qwen4_exp").checkpoint.writeFolder()->path()),
              HasSubstr("its CPU kernels are for"));
}

TEST_F(Programs, UsersGpusGetFiveLaunchesALayerAndNoSpills) {
  if (!hasNvrtc())
    GTEST_SKIP() << "there is no NVRTC";
  const Json targets =
      compile({model, "--target", "sm_89", "--target", "sm_121"}).json()["targets"];
  ASSERT_EQ(targets.size(), 2U);
  for (const Json &target : targets) {
    int64_t launches = 0, bytes = 0;
    for (const Json &kernel : target["decode"]["kernels"]) {
      launches += kernel["count"].get<int>();
      bytes += kernel["count"].get<int>() * kernel["bytes"].get<int64_t>();
      EXPECT_GT(kernel["registers"], 0) << kernel;
      EXPECT_EQ(kernel["spill_bytes"], 0) << kernel;
    }
    EXPECT_EQ(target["decode"]["launches"], launches);
    EXPECT_EQ(target["decode"]["bytes"], bytes);
    EXPECT_LE(launches, 2 * 5 + 4);
    const Json &steps = target["steps"];
    EXPECT_EQ(steps["1"]["launches"], launches);
    EXPECT_THAT(steps["1"]["weight_bytes"].get<int64_t>(),
                testing::AllOf(testing::Gt(bytes / 2), testing::Lt(bytes)));
    EXPECT_EQ(steps["64"]["weight_bytes"], steps["1"]["weight_bytes"]);
    EXPECT_EQ(steps["256"]["mode"], "prefill");
  }
  EXPECT_THAT(score(bundle).notes, HasSubstr("it is for sm_89"));
}

TEST_F(Programs, ADumpCompilesAsItIsAndItsEditsCount) {
  const Json expected = logprobs(model);
  compile({model, "--target", "cpu", "--dump-ir", root / "dump"}).json();
  EXPECT_THAT(readFile(root / "dump/cpu/kernels/lm_head_sample.s"), HasSubstr("sample"));
  for (const char *stage : {"00-input.mlir", "final.mlir"}) {
    compile({root / "dump/cpu" / stage, "--target", "cpu"}).json();
    EXPECT_EQ(logprobs(bundle), expected) << stage;
  }

  std::string ir = readFile(root / "dump/cpu/final.mlir");
  const size_t epsilon = ir.find("1.000000e-03");
  ASSERT_NE(epsilon, ir.npos);
  publishFile(root / "edited.mlir", ir.replace(epsilon, 12, "1.000000e+00"));
  compile({root / "edited.mlir", "--target", "cpu"}).json();
  EXPECT_NE(logprobs(bundle), expected);
  // Falling back on the checkpoint would silently drop the edit.
  score(bundle, {"--no-fuse"}).expectError("compile its IR again");

  const Json edited = logprobs(bundle);
  fs::remove(root / "edited.mlir");
  fs::rename(bundle, root / "earlier");
  compile({root / "earlier", "--target", "cpu"}).json();
  EXPECT_EQ(logprobs(bundle), edited);
}

TEST_F(Programs, FusionChangesTheLaunchesAndNotTheResult) {
  const auto launches = [&](const Words &flags) {
    return compile(Words{model, "--target", "cpu"} + flags)
        .json()["targets"]["cpu"]["decode"]["launches"];
  };
  const Json fused = launches({});
  EXPECT_GT(launches({"--no-fuse"}), fused);
  expectClose(logprobs(bundle), logprobs(model), 1e-3);
}

TEST_F(Programs, ABundleMakesRoomForWideTreesAndBenchReplaysAnAcceptance) {
  const Path hybrid = reference::loadTwin("qwen3_5").checkpoint.writeFolder()->path();
  const Json report =
      compile({hybrid, "--target", "cpu", "--draft-max", "31"}).json()["targets"]["cpu"];
  EXPECT_LT(report["drafter"]["cut_draft"]["weight_bytes"],
            report["drafter"]["draft"]["weight_bytes"]);

  const Words fixed = {"--draft-kind", "mtp", "--no-draft-adaptive", "--prompt-tokens", "8",
                       "--runs",       "1"};
  const auto bench = [&](const Words &flags) { return run("bench", bundle, fixed + flags).json(); };
  const Json right = bench({"-n", "65", "--draft-max", "31", "--replay-acceptance", "1"});
  EXPECT_EQ(right["draft"], Json({{"proposed", 62}, {"accepted", 62}}));
  EXPECT_EQ(right["projection"]["acceptance"], 1);
  const Json wrong =
      bench({"-n", "40", "--draft-max", "31", "--draft-tree", "--replay-acceptance", "0"});
  EXPECT_EQ(wrong["draft"], Json({{"proposed", 8 * 31 + 30 * 31 / 2}, {"accepted", 0}}));
}

TEST_F(Programs, ExpertsThatLieApartGiveTheSameBitsAndDrafts) {
  reference::Synthetic moe = reference::loadTwin("qwen3_5_moe").checkpoint;
  const Path stacked = moe.writeFolder()->path(),
             apart = moe.unstackExperts().writeFolder()->path();
  EXPECT_EQ(logprobs(apart), logprobs(stacked));
  const Words flags = {"--token-ids", "1,2,3", "-n", "9", "--ignore-eos", "--draft-max", "1"};
  EXPECT_GT(run("generate", apart, flags).json()["draft"]["proposed"], 0);
}

TEST_F(Programs, ABundleRunsWithNoCompilerOrSaysWhyNot) {
  const Json expected = logprobs(model);
  publishFile(root / "model.toml", "[model]\nsource = 'tiny'\n[compile]\ntargets = ['cpu']\n"
                                   "[run]\nmax_tokens = 3\nignore_eos = true\n");
  compile({root / "model.toml"}).json();
  const Path moved = root / "bin/moved";
  fs::create_directory(root / "bin");
  fs::copy(programs / "mlxcel-run", root / "bin");
  fs::rename(bundle, moved);
  fs::remove_all(cache);
  programs = root / "bin";
  const auto bare = [&](const std::string &command, const Words &flags) {
    return launch(runCommand(command, moved) + flags, "PATH=/nonexistent; ");
  };
  EXPECT_EQ(bare("score", scoring).json()["logprobs"], expected);
  EXPECT_EQ(bare("generate", {"--token-ids", "1"}).json()["tokens"].size(), 3U);

  publishFile(model / "config.json", llama().patch(R"({"rms_norm_eps": 0.5})").config);
  bare("score", scoring).expectError("not those that it was compiled for");
  fs::remove_all(model);
  bare("score", scoring).expectError("needs its checkpoint");
}

TEST_F(Programs, AQuantisedBundleHoldsItsDrafterAndADumpKeepsItsKind) {
  const Path target = reference::loadTwin("qwen3_deep").checkpoint.writeFolder()->path();
  const Path drafter = reference::loadTwin("eagle3").checkpoint.writeFolder()->path();
  compile({target, "--draft-kind", "eagle3"}).expectError("--draft-model");
  compile({target, "--target", "cpu", "--draft-model", drafter, "--quantize", "q8", "--dump-ir",
           root / "dump"})
      .json();
  const Path fromDump = root / "from dump";
  launch({programs / "mlxcel-compile", root / "dump/cpu-eagle3/final.mlir", "--target", "cpu",
          "--json", "-o", fromDump})
      .json();
  EXPECT_TRUE(fs::exists(fromDump / "cpu-eagle3.plan"));

  const Path moved = root / "bin/moved";
  fs::remove_all(drafter);
  compile({bundle}).json();
  fs::create_directory(root / "bin");
  fs::copy(programs / "mlxcel-run", root / "bin");
  fs::rename(bundle, moved);
  fs::remove_all(cache);
  programs = root / "bin";
  const auto generate = [&](const Words &flags) {
    const Words always = {"--token-ids", "1,2,3", "-n", "30", "--ignore-eos", "--temp", "0"};
    return launch(runCommand("generate", moved) + always + flags, "PATH=/nonexistent; ").json();
  };
  const Json drafted = generate({"--no-draft-adaptive"}),
             plain = generate({"--draft-kind", "none"});
  EXPECT_GT(drafted["draft"]["proposed"], 30);
  EXPECT_EQ(plain["draft"]["proposed"], 0);
  EXPECT_EQ(drafted["tokens"], plain["tokens"]);
}

TEST_F(Programs, ABundleSaysWhenItFindsItsCheckpointElsewhere) {
  compile({model, "--target", "cpu"}).json();
  EXPECT_THAT(score(bundle).notes, testing::Not(HasSubstr("was compiled with")));
  const Path elsewhere = fs::canonical(folder.path()) / "elsewhere";
  fs::copy(root, elsewhere, fs::copy_options::recursive);
  EXPECT_THAT(score(elsewhere / bundle.filename()).notes,
              HasSubstr("using the checkpoint " + (elsewhere / "tiny").string() +
                        "; the bundle was compiled with " + fs::canonical(model).string()));
}

TEST_F(Programs, ADamagedBundleIsCompiledAgain) {
  compile({model, "--target", "cpu"}).json();
  const Json expected = logprobs(bundle);
  fs::resize_file(bundle / "cpu.plan", 100);
  const Outcome outcome = score(bundle);
  EXPECT_THAT(outcome.notes, HasSubstr("damaged"));
  EXPECT_EQ(outcome.json()["logprobs"], expected);
  publishFile(bundle / "mlxcel-bundle.json", R"({"format": 2})");
  score(bundle).expectError("format version 2");
}

TEST_F(Programs, AWarmCacheRunsNoCompilerAndADamagedOneHeals) {
  const Json expected = logprobs(model);
  EXPECT_THAT(score(model).notes, Not(HasSubstr("compiling")));
  forEachFile(cache, [](const Path &path) { fs::resize_file(path, fs::file_size(path) / 2); });

  // Several at once, on the same entries.
  auto other = std::async(std::launch::async, [&] { return logprobs(model); });
  EXPECT_EQ(logprobs(model), expected);
  EXPECT_EQ(other.get(), expected);
  EXPECT_THAT(score(model).notes, Not(HasSubstr("compiling")));
}

TEST_F(Programs, ACacheThatCannotBeWrittenOnlyCostsTime) {
  const Json expected = logprobs(model);
  environment.set("MLXCEL_CACHE_DIR", model / "config.json/cache"); // Not even root can make it.
  const Outcome outcome = score(model);
  EXPECT_THAT(outcome.notes, HasSubstr("without the cache"));
  EXPECT_EQ(outcome.json()["logprobs"], expected);
}

TEST_F(Programs, KillsAndAFullDiskLeaveNothingWrong) {
  const Json expected = logprobs(model);
  fs::remove_all(cache);
  environment.set("TMPDIR", folder.path());
  const Words command = {programs / "mlxcel-compile", model, "--target", "cpu", "-o", bundle};
  EXPECT_EQ(launch(command, "ulimit -f 4; ").status, 1);
  for (const char *seconds : {"0.02", "0.1", "0.3", "0.6", "1"})
    launch(Words{"timeout", "--signal=KILL", seconds} + command);
  EXPECT_EQ(launch(command).status, 0);
  EXPECT_EQ(logprobs(bundle), expected);
}

TEST_F(Programs, CheckingNeedsNoToolchainAndWritesNothing) {
  const Json compiled = compile({model, "--target", "cpu"}).json();
  fs::remove_all(bundle);
  fs::remove_all(cache);
  environment.set("CXX", "no-such-compiler");
  environment.set("MLXCEL_CUDA_LIBRARY", root / "no-such-library");
  const Json checked = compile({model, "--target", "cpu", "--target", "sm_89", "--check"}).json();
  EXPECT_FALSE(checked.contains("bundle") || fs::exists(bundle) || fs::exists(cache));
  EXPECT_EQ(checked["targets"]["cpu"], compiled["targets"]["cpu"]);
  const Json &kernel = checked["targets"]["sm_89"]["decode"]["kernels"][0];
  EXPECT_TRUE(kernel.contains("grid") && !kernel.contains("registers")) << kernel;

  // Only a schedule can find this fault.
  const Path dump = root / "dump", edited = root / "edited.mlir";
  compile({model, "--target", "sm_89", "--check", "--dump-ir", dump}).json();
  std::string text = readFile(dump / "sm_89/final.mlir");
  publishFile(edited, text.replace(text.find("warps = 16"), 10, "warps = 64"));
  compile({edited, "--target", "sm_89", "--check"}).expectError("'warps' must be from 1 to 32");
  EXPECT_EQ(compile({model, "--check", "--tune"}).status, 2);
}

TEST_F(Programs, BadInputGivesOneMessage) {
  const auto both = [&](const Path &from, const std::string &cause) {
    compile({from, "--target", "cpu"}).expectError(cause);
    score(from).expectError(cause);
  };
  both(root / "absent.gguf", "no such file");
  both(llama().patch(R"({"model_type": "bert"})").writeFolder()->path(), "bert");
  both(llama().patch(R"({"intermediate_size": 96})").writeFolder()->path(), "expected [96, 72]");
  publishFile(root / "model.toml", "[model]\nsource = 'tiny'\n[run]\ncontxt = 8\n");
  both(root / "model.toml", "did you mean `context`");
  both(root / "model.toml", "line 4");
  run("generate", model, {"--token-ids", "1,2,3,4,5", "-c", "4"}).expectError("context");
  publishFile(root / "broken.mlir", "module {");
  EXPECT_EQ(compile({root / "broken.mlir"}).status, 1);
  EXPECT_EQ(compile({model, "--target", "sm_x"}).status, 2);
  EXPECT_EQ(compile({}).status, 2);
  EXPECT_THAT(compile({model, "-o", ""}).notes, HasSubstr("--output: expected a path"));
  EXPECT_THAT(launch({programs / "mlxcel-compile", "-m", model}).notes, HasSubstr("without -m"));
  environment.set("CXX", "no-such-compiler");
  both(model, "no-such-compiler");

  const Path weights = model / "model.safetensors";
  fs::resize_file(weights, fs::file_size(weights) - 1);
  both(model, "model.safetensors");
  EXPECT_FALSE(fs::exists(bundle / "cpu.plan"));
}

TEST_F(Programs, AReplyThatFillsTheContextEndsWithLength) {
  const Json reply =
      run("generate", model, {"--token-ids", "1,2,3", "-c", "8", "--ignore-eos"}).json();
  EXPECT_EQ(reply["finish_reason"], "length");
}

TEST_F(Programs, ACudaErrorInMidRunGivesOneMessage) {
  if (!useEmulator())
    GTEST_SKIP() << "this build has no CUDA";
  environment.set("MLXCEL_EMULATOR_FAIL_AFTER", "3");
  run("generate", model, {"--token-ids", "1,2,3", "-c", "64", "-n", "20", "--ignore-eos"})
      .expectError("CUDA");
}

TEST_F(Programs, TuningKeepsItsWinnersAndTheResult) {
  const Json expected = logprobs(model);
  const Json tuning = compile({model, "--target", "cpu", "--tune", "--tune-seconds", "0"})
                          .json()["targets"]["cpu"]["tuning"];
  const bool winnersStay = tuning["tuned_microseconds"] < tuning["default_microseconds"];
  ASSERT_FALSE(tuning["kernels"].empty());
  for (const Path &from : {model, bundle}) {
    std::map<std::string, Json> ran;
    const Json profile = run("profile", from, {"--prompt-tokens", "4", "-n", "2"}).json();
    for (const Json &kernel : profile["kernels"])
      ran[kernel["name"]] = kernel["tiles"];
    for (const Json &kernel : tuning["kernels"])
      for (const Json &candidate : kernel["candidates"])
        EXPECT_EQ(candidate["tiles"] == ran[kernel["name"]],
                  candidate[winnersStay ? "winner" : "default"].get<bool>());
    expectClose(logprobs(from), expected, 1e-3);
  }
}

TEST_F(Programs, BenchCountsTokensAndAddsARowEachTime) {
  const Words flags = {"--prompt-tokens", "300", "-n", "9", "--runs", "2", "--csv", root / "b.csv"};
  for (const int batch : {1, 3}) {
    const Json result = run("bench", model, flags + Words{"--batch", std::to_string(batch)}).json();
    EXPECT_NEAR(result["decode_tok_s"].get<double>() * result["decode_ms"].get<double>(),
                1e3 * batch * 8, 1e-3);
    const Json atStart =
        compile({model, "--target", "cpu"}).json()["targets"]["cpu"]["decode"]["bytes"];
    // Two layers' keys and values, of two heads of 24, in 16 bits.
    EXPECT_EQ(result["bytes_per_token"], atStart.get<int>() + 304 * 2 * 2 * 2 * 24 * 2);
  }
  const std::string csv = readFile(root / "b.csv");
  EXPECT_TRUE(csv.starts_with("model,model_path,prompt_tokens,generated_tokens,prefill_ms,"));
  EXPECT_EQ(std::ranges::count(csv, '\n'), 3);
  EXPECT_TRUE(csv.ends_with(",,cpu,engine\n")) << csv;
}

TEST_F(Programs, AProfileCoversEveryLaunchAndLeadsToTheIr) {
  const Json profile = run("profile", model,
                           {"--prompt-tokens", "8", "-n", "4", "--trace", root / "trace.json",
                            "--dump-ir", root / "dump"})
                           .json();
  const std::string ir = readFile(root / "dump/final.mlir");
  double microseconds = profile["gap_microseconds"];
  size_t launches = 0;
  for (const Json &kernel : profile["kernels"]) {
    microseconds += kernel["count"].get<int>() * kernel["microseconds"].get<double>();
    launches += kernel["count"].get<int>();
  }
  EXPECT_NEAR(microseconds, profile["token_microseconds"].get<double>(), 1e-6);
  EXPECT_EQ(launches,
            compile({model, "--target", "cpu"}).json()["targets"]["cpu"]["decode"]["launches"]);
  EXPECT_EQ(launches, readJsonFile(root / "trace.json")["traceEvents"].size());
  EXPECT_THAT(ir, HasSubstr("% of a token"));
}

TEST_F(Programs, DoctorNamesTheOneKernelThatDiffers) {
  if (!useEmulator())
    GTEST_SKIP() << "this build has no CUDA";
  EXPECT_GT(run("doctor", model).json()["kernels"].size(), 5U);

  // A bundle whose CPU kernels have one wrong constant.
  compile({model, "--target", "cpu", "--dump-ir", root / "dump"}).json();
  std::string ir = readFile(root / "dump/cpu/final.mlir");
  publishFile(root / "edited.mlir", ir.replace(ir.find("1.000000e-03"), 12, "1.000000e+00"));
  compile({root / "edited.mlir", "--target", "cpu"}).json();
  Json manifest = readJsonFile(bundle / "mlxcel-bundle.json");
  manifest["from_ir"] = false;
  publishFile(bundle / "mlxcel-bundle.json", manifest.dump());
  const Outcome outcome = run("doctor", bundle);
  outcome.expectError("disagree");
  const Json kernels = parseJson(outcome.output, "the output")["kernels"];
  EXPECT_EQ(std::count_if(kernels.begin(), kernels.end(),
                          [](const Json &one) { return one["ok"] == false; }),
            1);
}

TEST_F(Programs, ClearingTheCacheSparesOtherFiles) {
  const Words mine = {"mine.txt", "kernels/mine.cu", "quantized/q4-mine/model.gguf"};
  for (const std::string &name : mine)
    publishFile(cache / name, "mine");
  logprobs(model, {"--quantize", "q8"});
  const auto command = [&](const char *action) {
    return launch({programs / "mlxcel-run", "cache", action, "--json"}).json();
  };
  EXPECT_GT(command("list")["kernels"]["bytes"], 0);
  EXPECT_GT(command("list")["quantized"]["bytes"], 1000);
  command("clear");
  EXPECT_EQ(command("list")["kernels"]["bytes"], 0);
  Words left;
  forEachFile(cache, [&](const Path &path) { left.push_back(path.lexically_relative(cache)); });
  EXPECT_THAT(left, testing::UnorderedElementsAreArray(mine));
}

} // namespace
} // namespace mlxcel
