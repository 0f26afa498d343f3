#include "nn/backend/cuda/products.h"

#include <cublasLt.h>

namespace halyard::cuda {
namespace {

constexpr size_t kMostWorkspaceBytes = 16 << 20;
constexpr uint32_t kAlignmentBytes = 16;

void Check(cublasStatus_t result) {
  if (result != CUBLAS_STATUS_SUCCESS) throw Error{Failure("cuBLAS: ", cublasLtGetStatusString(result))};
}

using Matrix = std::shared_ptr<cublasLtMatrixLayoutOpaque_t>;

// cuBLAS is column-major, so it sees each matrix transposed and computes c' = b' x a'.
Matrix RowMajor(cudaDataType type, int32_t count, int64_t rows, int64_t columns, bool transposed = false) {
  if (transposed) std::swap(rows, columns);
  cublasLtMatrixLayout_t layout = nullptr;
  Check(cublasLtMatrixLayoutCreate(&layout, type, columns, rows, columns));
  Matrix matrix(layout, cublasLtMatrixLayoutDestroy);
  if (count > 1) {
    const int64_t stride = rows * columns;
    Check(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count));
    Check(
        cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof stride));
  }
  return matrix;
}

template <typename T>
void Set(cublasLtMatmulDesc_t description, cublasLtMatmulDescAttributes_t name, T value) {
  Check(cublasLtMatmulDescSetAttribute(description, name, static_cast<const void*>(&value), sizeof value));
}

template <typename T>
void Set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t name, T value) {
  Check(cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof value));
}

}  // namespace

Cublas::Cublas() {
  cublasLtHandle_t handle = nullptr;
  Check(cublasLtCreate(&handle));
  handle_.reset(handle, cublasLtDestroy);
}

ProductPlan Cublas::Plan(const Multiplication& product, GpuPrecision precision) const {
  const cudaDataType type = precision == GpuPrecision::kBfloat16 ? CUDA_R_16BF : CUDA_R_32F;
  const Matrix a = RowMajor(type, product.count, product.size.rows, product.size.in, product.transpose_a);
  const Matrix b = RowMajor(type, product.count, product.size.in, product.size.out, product.transpose_b);
  const Matrix c =
      RowMajor(product.float_result ? CUDA_R_32F : type, product.count, product.size.rows, product.size.out);

  cublasLtMatmulDesc_t raw = nullptr;
  Check(cublasLtMatmulDescCreate(
      &raw, precision == GpuPrecision::kTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F));
  const std::shared_ptr<cublasLtMatmulDescOpaque_t> description(raw, cublasLtMatmulDescDestroy);
  Set(raw, CUBLASLT_MATMUL_DESC_TRANSA, product.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
  Set(raw, CUBLASLT_MATMUL_DESC_TRANSB, product.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (product.bias || product.relu) {
    Set<uint32_t>(raw, CUBLASLT_MATMUL_DESC_EPILOGUE,
                  (product.bias ? CUBLASLT_EPILOGUE_BIAS : 0) | (product.relu ? CUBLASLT_EPILOGUE_RELU : 0));
  }

  cublasLtMatmulPreference_t wishes = nullptr;
  Check(cublasLtMatmulPreferenceCreate(&wishes));
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owned_wishes(wishes);
  Set(wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspaceBytes);
  // Partial sums are added in float32, in a fixed order.
  Set<uint32_t>(wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  for (const auto operand : {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                             CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    Set(wishes, operand, kAlignmentBytes);
  }
  cublasLtMatmulHeuristicResult_t choice = {};
  int found = 0;
  Check(cublasLtMatmulAlgoGetHeuristic(handle_.get(), raw, b.get(), a.get(), c.get(), c.get(), wishes, 1, &choice,
                                       &found));
  if (found == 0) Check(CUBLAS_STATUS_NOT_SUPPORTED);

  return {static_cast<int64_t>(choice.workspaceSize),
          [=, handle = handle_](cudaStream_t stream, const void* left, const void* right, const void* bias,
                                void* result, void* workspace) {
            constexpr float kOne = 1;
            constexpr float kZero = 0;
            if (bias != nullptr) Set(description.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
            Check(cublasLtMatmul(handle.get(), description.get(), &kOne, right, b.get(), left, a.get(), &kZero, result,
                                 c.get(), result, c.get(), &choice.algo, workspace, choice.workspaceSize, stream));
          }};
}

}  // namespace halyard::cuda
