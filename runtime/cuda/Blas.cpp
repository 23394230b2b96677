#include "runtime/cuda/Blas.h"

#include "runtime/cuda/Releases.h"
#include "runtime/support/Error.h"

#include <cublasLt.h>

#include <bit>

namespace mlxcel::cuda {

template <>
[[noreturn]] void failCall(const char *function, cublasStatus_t status);

namespace {

WantedLibrary wantedCublas() {
  return toolkitLibrary("libcublasLt", "prefill on a GPU needs cuBLASLt");
}

struct Cublas {
  Library library{wantedCublas()};

  MLXCEL_SYMBOL(cublasLtGetVersion);
  MLXCEL_SYMBOL(cublasLtGetStatusString);
  MLXCEL_SYMBOL(cublasLtCreate);
  MLXCEL_SYMBOL(cublasLtDestroy);
  MLXCEL_SYMBOL(cublasLtMatmulDescCreate);
  MLXCEL_SYMBOL(cublasLtMatmulDescSetAttribute);
  MLXCEL_SYMBOL(cublasLtMatmulDescDestroy);
  MLXCEL_SYMBOL(cublasLtMatrixLayoutCreate);
  MLXCEL_SYMBOL(cublasLtMatrixLayoutDestroy);
  MLXCEL_SYMBOL(cublasLtMatmulPreferenceCreate);
  MLXCEL_SYMBOL(cublasLtMatmulPreferenceSetAttribute);
  MLXCEL_SYMBOL(cublasLtMatmulPreferenceDestroy);
  MLXCEL_SYMBOL(cublasLtMatmulAlgoGetHeuristic);
  MLXCEL_SYMBOL(cublasLtMatmul);
};

const Cublas &cublas() {
  static const Cublas loaded;
  return loaded;
}

struct Destroy {
  void operator()(cublasLtHandle_t handle) const { cublas().cublasLtDestroy.unchecked(handle); }
  void operator()(cublasLtMatmulDesc_t operation) const {
    cublas().cublasLtMatmulDescDestroy.unchecked(operation);
  }
  void operator()(cublasLtMatrixLayout_t layout) const {
    cublas().cublasLtMatrixLayoutDestroy.unchecked(layout);
  }
  void operator()(cublasLtMatmulPreference_t preference) const {
    cublas().cublasLtMatmulPreferenceDestroy.unchecked(preference);
  }
};

template <typename Handle>
using Held = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy>;

template <typename Handle>
Held<Handle> create(const auto &function, auto... args) {
  Handle handle = nullptr;
  function(&handle, args...);
  return Held<Handle>(handle);
}

Held<cublasLtMatrixLayout_t> layout(cudaDataType type, int64_t width, int64_t count,
                                    int64_t pitch) {
  return create<cublasLtMatrixLayout_t>(cublas().cublasLtMatrixLayoutCreate, type, width, count,
                                        pitch);
}

uint32_t commonAlignment(const GemmCall &call) {
  const CUdeviceptr bits = deviceAddress(call.weight) | deviceAddress(call.input) |
                           deviceAddress(call.addend) | deviceAddress(call.result) | 256;
  return 1U << std::countr_zero(bits);
}

} // namespace

/// cuBLASLt is column-major, so it sees each matrix transposed: result^T = (weight^T)^T input^T.
class Blas::Session {
public:
  struct Algorithm {
    Held<cublasLtMatrixLayout_t> weight, input, result;
    cublasLtMatmulAlgo_t choice{};
  };

  Session() {
    const int32_t transposed = CUBLAS_OP_T;
    cublas().cublasLtMatmulDescSetAttribute(operation.get(), CUBLASLT_MATMUL_DESC_TRANSA,
                                            &transposed, sizeof transposed);
  }

  const Algorithm &algorithm(const GemmCall &call) {
    const Gemm &shape = *call.shape;
    const Key key{shape.rows,        shape.columns, shape.weightPitch,    shape.inputPitch,
                  shape.resultPitch, call.rowCount, commonAlignment(call)};
    auto known = algorithms.find(key);
    if (known == algorithms.end())
      known = algorithms.emplace(key, choose(call)).first;
    return known->second;
  }

  const Held<cublasLtHandle_t> handle = create<cublasLtHandle_t>(cublas().cublasLtCreate);
  const Held<cublasLtMatmulDesc_t> operation = create<cublasLtMatmulDesc_t>(
      cublas().cublasLtMatmulDescCreate, CUBLAS_COMPUTE_32F, CUDA_R_32F);

private:
  Algorithm choose(const GemmCall &call) const {
    const Gemm &shape = *call.shape;
    Algorithm algorithm{layout(CUDA_R_16BF, shape.columns, shape.rows, shape.weightPitch),
                        layout(CUDA_R_16BF, shape.columns, call.rowCount, shape.inputPitch),
                        layout(CUDA_R_32F, shape.rows, call.rowCount, shape.resultPitch)};

    const auto preference =
        create<cublasLtMatmulPreference_t>(cublas().cublasLtMatmulPreferenceCreate);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      cublas().cublasLtMatmulPreferenceSetAttribute(preference.get(), attribute, &value,
                                                    sizeof value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, WorkspaceBytes);
    for (const auto matrix :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
      prefer(matrix, commonAlignment(call));

    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    cublas().cublasLtMatmulAlgoGetHeuristic(
        handle.get(), operation.get(), algorithm.weight.get(), algorithm.input.get(),
        algorithm.result.get(), algorithm.result.get(), preference.get(), 1, &best, &found);
    if (!found)
      fail("cuBLASLt has no algorithm for {} rows times a [{}, {}] matrix", call.rowCount,
           shape.rows, shape.columns);
    algorithm.choice = best.algo;
    return algorithm;
  }

  using Key = std::array<int64_t, 7>;
  std::map<Key, Algorithm> algorithms;
};

void Blas::requireInstalled() { Library::require(wantedCublas()); }

Blas::Blas(const Context &context, std::vector<GemmCall> expected)
    : session(std::async(std::launch::async, [&context, expected = std::move(expected)] {
        context.enter();
        auto opened = std::make_shared<Session>();
        for (const GemmCall &call : expected)
          opened->algorithm(call);
        return opened;
      })) {}

Blas::~Blas() { waitUntilLoaded(); }

void Blas::waitUntilLoaded() { session.wait(); }

void Blas::requireLoaded() { session.get(); }

void Blas::multiply(const GemmCall &call, CUstream stream) {
  Session &opened = *session.get();
  const Session::Algorithm &algorithm = opened.algorithm(call);
  const float one = 1, addendFactor = call.addend ? 1 : 0;
  cublas().cublasLtMatmul(opened.handle.get(), opened.operation.get(), &one, call.weight,
                          algorithm.weight.get(), call.input, algorithm.input.get(), &addendFactor,
                          call.addend ? call.addend : call.result, algorithm.result.get(),
                          call.result, algorithm.result.get(), &algorithm.choice, workspace.data(),
                          WorkspaceBytes, stream);
}

template <>
void failCall(const char *function, cublasStatus_t status) {
  fail("CUDA error in {}: {}", function, cublas().cublasLtGetStatusString.unchecked(status));
}

std::string describeCublas() {
  const size_t version = cublas().cublasLtGetVersion.unchecked();
  return fmt::format("{}.{}.{} ({})", version / 10000, version / 100 % 100, version % 100,
                     cublas().library.path().string());
}

} // namespace mlxcel::cuda
