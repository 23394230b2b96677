// cuBLASLt's float32 D = bf16 A^T * bf16 B, column-major.
#include "tests/emulator/Emulator.h"

#include <cublasLt.h>

#include <bit>
#include <cstring>
#include <vector>

using namespace mlxcel::emulator;

namespace {

struct Layout {
  cudaDataType type;
  uint64_t rows, columns, pitch;

  bool isHeldAt(const void *data) const {
    const size_t size = type == CUDA_R_32F ? 4 : 2;
    return rows <= pitch && isAllocated(data, ((columns - 1) * pitch + rows) * size);
  }

  std::vector<float> decode(const void *data) const {
    std::vector<float> values;
    for (uint64_t column = 0; column < columns; ++column)
      for (uint64_t row = 0; row < rows; ++row)
        values.push_back(std::bit_cast<float>(
            uint32_t(static_cast<const uint16_t *>(data)[column * pitch + row]) << 16));
    return values;
  }
};

/// The real library's opaque structs have room for ours.
template <typename Opaque>
cublasStatus_t create(Opaque **result, const auto &contents) {
  *result = new Opaque{};
  std::memcpy(*result, &contents, sizeof contents);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Contents>
Contents contentsOf(const void *opaque) {
  Contents contents;
  std::memcpy(&contents, opaque, sizeof contents);
  return contents;
}

cublasStatus_t destroy(auto *opaque) {
  delete opaque;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t supportedIf(bool supported) {
  return supported ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

float dot(const float *a, const float *b, size_t count) {
  float sums[8] = {};
  size_t k = 0;
  for (; k + 8 <= count; k += 8)
    for (size_t i = 0; i < 8; ++i)
      sums[i] += a[k + i] * b[k + i];
  float total = 0;
  for (; k < count; ++k)
    total += a[k] * b[k];
  for (const float sum : sums)
    total += sum;
  return total;
}

} // namespace

size_t cublasLtGetVersion() { return 0; }
const char *cublasLtGetStatusString(cublasStatus_t) {
  const char *text = nullptr;
  cuGetErrorString(contextStatus() ? contextStatus() : CUDA_ERROR_NOT_SUPPORTED, &text);
  return text;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
  if (std::getenv("MLXCEL_EMULATOR_NO_BLAS"))
    return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = nullptr;
  return supportedIf(blockingCallStatus() == CUDA_SUCCESS);
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation, cublasComputeType_t,
                                        cudaDataType_t) {
  return create(operation, CUBLAS_OP_N);
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t size) {
  std::memcpy(operation, value, size);
  return supportedIf(attribute == CUBLASLT_MATMUL_DESC_TRANSA);
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy(operation);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t pitch) {
  return create(layout, Layout{type, rows, columns, uint64_t(pitch)});
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy(layout);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
  return create(preference, 0);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t,
                                                    cublasLtMatmulPreferenceAttributes_t,
                                                    const void *, size_t) {
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy(preference);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t *, int *found) {
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void *alpha,
                              const void *aData, cublasLtMatrixLayout_t aLayout, const void *bData,
                              cublasLtMatrixLayout_t bLayout, const void *beta, const void *cData,
                              cublasLtMatrixLayout_t cLayout, void *dData,
                              cublasLtMatrixLayout_t dLayout, const cublasLtMatmulAlgo_t *, void *,
                              size_t, cudaStream_t stream) {
  const auto a = contentsOf<Layout>(aLayout), b = contentsOf<Layout>(bLayout),
             c = contentsOf<Layout>(cLayout), d = contentsOf<Layout>(dLayout);
  const bool adds = contentsOf<float>(beta) != 0;
  if (adds && (contentsOf<float>(beta) != 1 || cLayout != dLayout || !c.isHeldAt(cData)))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  if (contentsOf<cublasOperation_t>(operation) != CUBLAS_OP_T || contentsOf<float>(alpha) != 1 ||
      a.type != CUDA_R_16BF || b.type != CUDA_R_16BF || d.type != CUDA_R_32F || a.rows != b.rows ||
      a.columns != d.rows || b.columns != d.columns || !a.isHeldAt(aData) || !b.isHeldAt(bData) ||
      !d.isHeldAt(dData))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  const auto multiply = [=] {
    const std::vector<float> left = a.decode(aData), right = b.decode(bData);
    for (uint64_t row = 0; row < d.rows; ++row)
      for (uint64_t column = 0; column < d.columns; ++column)
        static_cast<float *>(dData)[column * d.pitch + row] =
            dot(&left[row * a.rows], &right[column * a.rows], a.rows) +
            (adds ? static_cast<const float *>(cData)[column * c.pitch + row] : 0);
  };
  return supportedIf(enqueue(stream, [=] { traced("emulated_gemm", multiply); }) == CUDA_SUCCESS);
}
