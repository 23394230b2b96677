// What --dump-ir and --explain-fusion show, and that it compiles.
#include "runtime/bundle/PlanFile.h"
#include "runtime/support/Environment.h"
#include "tests/compile/Programs.h"

#include <set>

namespace mlxcel {
namespace {

using testing::ContainsRegex;
using testing::Not;

Path twin(const std::string &name) {
  return reference::loadTwin(name).checkpoint.writeFolder()->path();
}

std::set<Path> filesIn(const Path &folder, const char *extension) {
  std::set<Path> files;
  for (const Path &file : fs::directory_iterator(folder))
    if (file.extension() == extension)
      files.insert(file);
  return files;
}

/// One with recurrence, attention and experts, or with MLXCEL_ALL_DUMPS every family.
std::vector<std::string> sweptFamilies() {
  return environmentText("MLXCEL_ALL_DUMPS").empty() ? std::vector<std::string>{"qwen3_5_moe"}
                                                     : reference::TwinModels;
}

class EveryStage : public Programs, public testing::WithParamInterface<std::string> {
protected:
  std::string logitsOf(const Path &from) const {
    score(from, {"--logits-out", root / "logits.npy"}).json();
    return readFile(root / "logits.npy");
  }

  void expectTheCheckpointsBits(const std::string &target) const {
    const Path checkpoint = twin(GetParam());
    const std::string expected = logitsOf(checkpoint);
    compile({checkpoint, "--target", target, "--check", "--dump-ir", root}).json();
    const std::set<Path> stages = filesIn(root / target, ".mlir");
    EXPECT_GE(stages.size(), 12U);
    for (const Path &stage : stages) {
      compile({stage, "--target", target}).json();
      EXPECT_TRUE(logitsOf(bundle) == expected) << stage.filename();
    }
  }
};

TEST_P(EveryStage, CompilesToTheCheckpointsBitsOnTheCpu) { expectTheCheckpointsBits("cpu"); }

TEST_P(EveryStage, CompilesToTheCheckpointsBitsOnAGpu) {
  if (environmentText("MLXCEL_ALL_DUMPS").empty() || !useEmulator())
    GTEST_SKIP() << "this takes MLXCEL_ALL_DUMPS, and a build with CUDA";
  environment.set("MLXCEL_EMULATOR_ARCH", "sm_121");
  expectTheCheckpointsBits("sm_121");
}

INSTANTIATE_TEST_SUITE_P(Dumps, EveryStage, testing::ValuesIn(sweptFamilies()),
                         [](const auto &info) { return info.param; });

class Dumps : public Programs {
protected:
  /// Runs the command that the file ends with.
  void expectToCompileAlone(const Path &source, const char *extension) {
    const std::string text = readFile(source), opening = "compiles with:\n//";
    const size_t start = text.find(opening) + opening.size();
    const std::string command = text.substr(start, text.find('\n', start) - start);
    const Outcome outcome = launch({"sh", "-c", "cd \"$0\" && " + command, source.parent_path()});
    EXPECT_EQ(outcome.status, 0) << command << '\n' << outcome.notes;
    EXPECT_THAT(readFile(Path(source).replace_extension(extension)),
                HasSubstr(source.stem().stem().string()));
  }

  // Not in `root`, since the assembler spells letters beyond ASCII in a path as octal escapes.
  const Path dump = folder.path() / "a dump";
};

TEST_F(Dumps, ACpuKernelCompilesByItself) {
  compile({model, "--target", "cpu", "--dump-ir", dump}).json();
  expectToCompileAlone(dump / "cpu/kernels/mlp_norm_matvec.cpp", ".o");
}

TEST_F(Dumps, AGpuKernelCompilesByItselfAndItsBinaryNamesItsLines) {
  if (!hasNvrtc() || !findProgram("nvcc"))
    GTEST_SKIP() << "there is no NVRTC, or no nvcc";
  compile({twin("qwen3_5_moe"), "--target", "sm_90", "--dump-ir", dump}).json();
  const Path kernels = dump / "sm_90/kernels";
  for (const std::string name : {"linear_attn_recurrence", "self_attn_attention",
                                 "mlp_experts_matvec", "mlp_experts_matvec.prefill"})
    expectToCompileAlone(kernels / (name + ".cu"), ".cubin");

  const Plan plan = parsePlan(readFile(bundle / "sm_90.plan")).plan;
  const auto module = std::ranges::find(plan.modules, "mlp_experts_matvec", &Module::name);
  ASSERT_NE(module, plan.modules.end());
  const std::string binary = readFile(bundle / "kernels" / Path(module->binary).filename());
  for (const Path &file :
       {kernels / "mlp_experts_matvec.cu", kernels / "include/kernels/cuda/Matvec.h"}) {
    EXPECT_TRUE(fs::exists(file));
    // A table of lines lists folders and files apart, each with a zero after it.
    for (const Path &part : {file.parent_path(), file.filename()})
      EXPECT_NE(binary.find(part.string() + '\0'), binary.npos) << part;
  }
}

TEST_F(Dumps, ListPrefillsPhasesAndTheTransfers) {
  compile({twin("qwen3_5_moe"), "--target", "sm_89", "--cpu-moe", "--check", "--dump-ir", dump})
      .json();
  const std::string piece = readFile(dump / "sm_89/programs/forward.prefill1024.txt");
  EXPECT_THAT(piece, ContainsRegex("linear_attn_norm_matvec.prefill\n"
                                   "  linear_attn_norm_matvec_stage0: [^\n]+\n  cuBLASLt: "));
  EXPECT_THAT(piece, ContainsRegex("\nfetch [^\n]+ experts of [^\n]+ to the GPU"));
  EXPECT_THAT(readFile(dump / "sm_89/programs/forward.decode1.txt"),
              ContainsRegex("\nsend [^\n]+ to the CPU\nrun +host_mlp_experts_matvec on the CPU\n"
                            "(run [^\n]+\n)+receive [^\n]+ from the CPU\n"));
}

/// Its MLP's second matmul needs no staging, as its weights are bfloat16, and no epilogue.
TEST_F(Dumps, ListAKernelThatOnlyCallsALibrary) {
  compile({"tests/images/twins/idefics3/hf", "--target", "sm_89", "--check", "--dump-ir", dump})
      .json();
  EXPECT_THAT(readFile(dump / "sm_89/programs/forward.prefill1024.txt"),
              ContainsRegex("\n[a-z_]+\n  cuBLASLt: [^\n]+\n\n"));
}

TEST_F(Dumps, GiveEachLengthOfPieceItsOwnSource) {
  compile({model, "--target", "sm_90", "--check", "--dump-ir", dump}).json();
  EXPECT_THAT(readFile(dump / "sm_90/programs/forward.prefill1024.txt"),
              HasSubstr("kernels/mlp_norm_matvec.prefill\n"));
  EXPECT_THAT(readFile(dump / "sm_90/programs/forward.prefill4096.txt"),
              HasSubstr("kernels/mlp_norm_matvec.prefill_2\n"));
}

TEST_F(Dumps, FusionIsExplainedOnceForEachKernel) {
  const std::string text = compile({model, "--target", "cpu", "--check", "--explain-fusion"}).notes;
  EXPECT_THAT(text, HasSubstr(R"(
mlp_norm_matvec: 2 launches, the first in layers.0
  input hook  %rms_norm_2 = rms_norm(%add)
                not fused into the epilogue of matvec: it reduces over columns of other blocks
  input hook  %multiply_2 = multiply(%rms_norm_2, model.layers.0.post_attention_layernorm.weight)
  anchor      %mlp_gate_proj_out = matmul(model.layers.0.mlp.gate_proj.weight, %multiply_2)
  anchor      %mlp_up_proj_out = matmul(model.layers.0.mlp.up_proj.weight, %multiply_2)
  epilogue    %silu = silu(%mlp_gate_proj_out)
  epilogue    %multiply_3 = multiply(%silu, %mlp_up_proj_out)

)"));
  EXPECT_THAT(text, Not(HasSubstr("layers.1.mlp")));

  compile({model, "--target", "cpu", "--check", "--dump-ir", dump}).json();
  for (const Path &stage : filesIn(dump / "cpu", ".mlir")) {
    const Outcome again = compile({stage, "--target", "cpu", "--check", "--explain-fusion"});
    EXPECT_EQ(again.status, 0) << stage;
    EXPECT_THAT(again.notes, HasSubstr("matvec: 2 launches")) << stage;
  }
}

} // namespace
} // namespace mlxcel
