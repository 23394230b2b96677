// Layers of published sizes, in seeded mixes of formats, must plan for every GPU and row count. No
// device is needed, and no weight exists.
#include "runtime/support/Error.h"
#include "tests/backend/Rig.h"

#include <regex>

using namespace mlxcel;
using namespace mlxcel::reference;
using ir::Tensor;

namespace {

struct LayerSize {
  const char *name;
  int64_t width, hidden, heads, kvHeads, headSize, vocabulary;
  int64_t experts = 1, chosen = 0;
  int64_t latent = 0;
};

constexpr LayerSize Sizes[] = {
    {"Llama-3.2-3B", 3072, 8192, 24, 8, 128, 128256},
    {"Llama-3.1-8B", 4096, 14336, 32, 8, 128, 128256},
    {"Llama-3.1-70B", 8192, 28672, 64, 8, 128, 128256},
    {"Llama-3.1-405B", 16384, 53248, 128, 8, 128, 128256},
    {"Qwen2.5-7B", 3584, 18944, 28, 4, 128, 152064},
    {"Qwen3-8B", 4096, 12288, 32, 8, 128, 151936},
    {"Qwen3-32B", 5120, 25600, 64, 8, 128, 151936},
    {"Qwen3.6-27B", 5120, 17408, 24, 4, 256, 248320},
    {"Gemma 3 27B", 5376, 21504, 32, 16, 128, 262144},
    {"Gemma 4 12B", 3840, 15360, 16, 1, 512, 262144},
    {"Gemma 4 31B", 5376, 21504, 32, 4, 512, 262144},
    {"EXAONE-4.0-32B", 5120, 27392, 40, 8, 128, 102400},
    {"Devstral Small", 5120, 32768, 32, 8, 128, 131072},
    {"Mixtral-8x7B", 4096, 14336, 32, 8, 128, 32000, 8, 2},
    {"Qwen3-30B-A3B", 2048, 768, 32, 4, 128, 151936, 128, 8},
    {"Qwen3.5-122B-A10B", 3072, 1024, 32, 2, 256, 248320, 256, 8},
    {"GLM-4.5-Air", 4096, 1408, 96, 8, 128, 151552, 128, 8},
    {"GLM-4.7-Flash", 2048, 1536, 20, 1, 256, 154880, 64, 4, 576},
};

/// Every width of slab: the widest leave the least room.
constexpr const char *FormatNames[] = {"f32",
                                       "f16",
                                       "bf16",
                                       "q8_0",
                                       "q4_0",
                                       "q5_1",
                                       "q2_k",
                                       "q3_k",
                                       "q4_k",
                                       "q5_k",
                                       "q6_k",
                                       "iq4_xs",
                                       "iq2_xxs",
                                       "mxfp4",
                                       "iq1_s",
                                       "nvfp4_g256",
                                       "uint4_g128_f16",
                                       "fp8_g128_bf16",
                                       "fp8_g32_f32",
                                       "affine4_g64_bf16",
                                       "affine5_g64_bf16",
                                       "affine8_g64_bf16",
                                       "affine8_g32_f32"};

/// One for each mix of a size.
constexpr const char *KvCaches[] = {"f16", "q8", "q4"};

/// One layer and the head. A third of the matrices stray from the main format, as in a GGUF's mix.
class Layer {
public:
  Layer(const LayerSize &size, std::mt19937 &random) : random(random), description(size.name) {
    Tensor x = gather(weight(size.vocabulary, size.width)), in = rmsNorm(x, 1e-6F);
    x = x + linear(size.width, size.latent ? attendToLatent(size, in) : attend(size, in));
    in = rmsNorm(x, 1e-6F);
    x = x + (size.chosen ? experts(size, in) : mlp(size, in));
    maker.builder.sample(linear(size.vocabulary, rmsNorm(x, 1e-6F)));
  }

private:
  Format anyFormat() {
    return Format::parse(FormatNames[random() % std::size(FormatNames)]).value();
  }

  ir::Weight weight(int64_t rows, int64_t columns, int64_t experts = 1) {
    Format format = random() % 3 ? main : anyFormat();
    while (columns % format.blockWeights())
      format = anyFormat();
    description += ' ' + format.name();
    return maker.builder.weight({0, std::to_string(count++), format, experts, 0, rows, columns});
  }

  Tensor linear(int64_t rows, Tensor x) { return matmul(weight(rows, x.width()), x); }

  Tensor attend(const LayerSize &size, Tensor x) {
    ir::State cache = maker.builder.cache("cache", size.kvHeads, size.headSize, 0);
    const Tensor query = linear(size.heads * size.headSize, x);
    const Tensor key = linear(size.kvHeads * size.headSize, x);
    const Tensor value = linear(size.kvHeads * size.headSize, x);
    return attention(query, key, value, cache);
  }

  Tensor attendToLatent(const LayerSize &size, Tensor x) {
    constexpr int64_t Rank = 512;
    ir::State cache = maker.builder.latentCache("cache", size.latent);
    const Tensor key = linear(size.latent, x), heads = linear(size.heads * size.headSize, x);
    const Tensor query = matmulPerHead(weight(size.latent, size.headSize, size.heads), heads);
    const Tensor mixed = sliceEach(attention(query, key, {}, cache), size.latent, 0, Rank);
    return matmulPerHead(weight(size.headSize, Rank, size.heads), mixed);
  }

  Tensor mlp(const LayerSize &size, Tensor x) {
    const Tensor gate = linear(size.hidden, x), up = linear(size.hidden, x);
    return linear(size.width, silu(gate) * up);
  }

  Tensor experts(const LayerSize &size, Tensor x) {
    const ir::TopK routing = topK(linear(size.experts, x), size.chosen, true);
    const Tensor gate = matmulEach(weight(size.hidden, size.width, size.experts), routing.ids, x);
    const Tensor up = matmulEach(weight(size.hidden, size.width, size.experts), routing.ids, x);
    return matmulSummed(weight(size.width, size.hidden, size.experts), routing.ids,
                        silu(gate) * up * repeatEach(routing.values, size.hidden));
  }

  std::mt19937 &random;
  Format main = anyFormat();
  int count = 0;

public:
  GraphMaker maker;
  std::string description;
};

/// The constants of a matmul's source that set the order in which a row is summed.
std::string orderOfSums(const std::string &source) {
  static const std::regex Constant(R"( (InputThreads|Split) = \d+)");
  std::string order;
  const auto tiles = source.begin() + std::ptrdiff_t(source.find("struct InputTile0"));
  for (auto match = std::sregex_iterator(tiles, source.end(), Constant);
       match != std::sregex_iterator(); ++match)
    order += match->str();
  return order;
}

void expectOneOrderOfSums(const Plan &plan, std::map<std::string, std::string> &orders) {
  for (const Program &program : plan.programs)
    for (const Launch &launch : program.launches) {
      const Kernel &kernel = plan.kernels[launch.kernel];
      if (program.mode != Mode::Decode || kernel.kind != "matvec")
        continue;
      const Function &function = plan.functions[kernel.phases.back().function];
      const std::string order = orderOfSums(plan.modules[function.module].source);
      EXPECT_NE(order.find("Split"), order.npos);
      EXPECT_EQ(order, orders.try_emplace(kernel.name, order).first->second)
          << kernel.name << " at " << program.rows << " rows";
    }
}

class LayerSweep : public testing::TestWithParam<std::string> {};

TEST_P(LayerSweep, EveryRowCountFitsAndSumsInOneOrder) {
  const Target target = namedTarget(GetParam());
  std::mt19937 random(std::stoi(GetParam().substr(3)));
  for (const LayerSize &size : Sizes)
    for (size_t mix = 0; mix < std::size(KvCaches); ++mix) {
      Layer layer(size, random);
      SCOPED_TRACE(layer.description);
      const std::string kvCache = KvCaches[mix];
      const Graph graph{std::move(layer.maker.module)};
      try {
        const Plan plan = planOf(
            graph, {.target = target, .decodeRows = kernels::MaxStepRows, .kvCache = kvCache});
        ASSERT_TRUE(plan.find(Entry::Kind::Generate, Mode::Decode, kernels::MaxStepRows));
        for (const Function &function : plan.functions)
          EXPECT_LE(function.sharedBytes, target.sharedBytesPerBlock) << function.name;
        std::map<std::string, std::string> orders;
        expectOneOrderOfSums(plan, orders);
        if (mix == 0)
          expectOneOrderOfSums(planOf(graph, {.target = target, .decodeRows = 1}), orders);
      } catch (const Error &error) {
        ADD_FAILURE() << error.what();
      }
    }
}

INSTANTIATE_TEST_SUITE_P(, LayerSweep,
                         testing::Values("sm_86", "sm_89", "sm_90", "sm_120", "sm_121"),
                         [](const auto &info) { return info.param; });

} // namespace
