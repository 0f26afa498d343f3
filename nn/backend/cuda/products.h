// Matrix products. This is the only code that knows cuBLAS's interface.
#pragma once

#include <functional>
#include <memory>

#include "nn/backend/cuda/runtime.h"
#include "nn/backend/gpu.h"

struct cublasLtContext;

namespace halyard::cuda {

// c = a x b, all row-major, with `size` as [rows, in] x [in, out].
struct Multiplication {
  Product size;
  // Of such products, whose matrices lie one after another.
  int64_t count = 1;
  // The operand is stored transposed.
  bool transpose_a = false;
  bool transpose_b = false;
  // Otherwise c has the activations' type, as a, b and the bias always do.
  bool float_result = false;
  bool bias = false;
  bool relu = false;
};

struct ProductPlan {
  int64_t workspace_bytes = 0;
  std::function<void(cudaStream_t, const void* a, const void* b, const void* bias, void* c, void* workspace)> launch;
};

// One thread at a time.
class Cublas {
 public:
  Cublas();

  // The library's first choice, which needs no timing and so is the same in every run.
  ProductPlan Plan(const Multiplication& product, GpuPrecision precision) const;

 private:
  std::shared_ptr<cublasLtContext> handle_;
};

}  // namespace halyard::cuda
