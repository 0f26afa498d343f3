// The back end's own kernels. Each function only launches. `void*` operands are activations, of the launch's type.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "nn/graph.h"
#include "nn/normalization_math.h"
#include "optim/rules.h"

namespace halyard::cuda {

// All that differs from one run of a CUDA graph to the next. Kernels read it from a fixed place.
struct DeviceBatch {
  const void* features;
  const float* labels;
  const uint32_t* examples;
  // The sums of a Score, which a run overwrites.
  double* score;
  Faults* faults;
  // A prediction's rows.
  float* outputs;
  int64_t row_bytes;
  uint64_t epoch_key;
  int64_t first_position;
  int rows;
  float gradient_scale;
  UpdateRule rule;
};

struct Launch {
  cudaStream_t stream;
  bool bfloat16;
  const DeviceBatch* batch;
};

// A Finish with its operands, after an optional bias.
struct Tail {
  Finish finish;
  // Values in all, and in one example.
  uint32_t size = 0;
  uint32_t width = 0;
  const void* addend = nullptr;
  const void* gate = nullptr;
  const float* bias = nullptr;
  uint32_t bias_width = 0;
};

// In step_kernels.cu.

// Copies the round at `*cursor` to `current`, and moves the cursor on.
void NextRound(cudaStream_t stream, const DeviceBatch** cursor, DeviceBatch* current, int lanes);

void RoundToBfloat16(cudaStream_t stream, const float* values, void* rounded, int64_t count);

void Clear(const Launch& launch, double* totals, int64_t count);

// A kernel as Keras has it, [taps, in, out] floats, and prepared for the tensor cores in the activations' type:
// [out, taps, padded_in] or, `by_input`, [in, taps, out].
struct KernelForms {
  float* keras;
  void* prepared;
  int taps;
  int in;
  int padded_in;
  int out;
  bool by_input = false;

  KernelForms With(float* keras_values, void* prepared_values) const {
    return {keras_values, prepared_values, taps, in, padded_in, out, by_input};
  }
};
void PrepareKernelForms(const Launch& launch, const KernelForms* kernels, int count);
void KernelToKeras(const Launch& launch, const KernelForms& kernel);

// In map_kernels.cu.

void LoadFeatures(const Launch& launch, InputPlace input, int64_t row_bytes, const Tail& tail, void* x);
// Into the batch's outputs.
void WriteOutputs(const Launch& launch, int64_t count, const void* x);
void ApplyTail(const Launch& launch, const void* x, const Tail& tail, void* y);
void ShiftChannels(const Launch& launch, const op::ShiftChannels& shift, const void* x, const Tail& tail, void* y);
// Pools relu(x + bias), as far as those are given.
void MaxPool(const Launch& launch, const Window& window, const void* x, const float* bias, bool relu, const Tail& tail,
             void* y, uint16_t* choices);
void MaxPoolGradient(const Launch& launch, const Window& window, const void* dy, const uint16_t* choices,
                     const Tail& tail, void* dx);
void AveragePool(const Launch& launch, const Window& window, const void* x, const Tail& tail, void* y);
void AveragePoolGradient(const Launch& launch, const Window& window, const void* dy, const Tail& tail, void* dx);

// In column_kernels.cu.

// Blocks take turns among this many copies of a total, so that they seldom wait for each other.
inline constexpr int kTotalCopies = 4;

// Asks for two sums over each channel of some values, in the batch's rows: of u and of u * v. Blocks add floats into
// doubles, which is exact, so their order does not matter.
struct ChannelSums {
  // [kTotalCopies, channels, 2], cleared at the start of the step. Null asks for nothing.
  double* totals = nullptr;
  // Unless null, u = v = the value less the first pixel's here. With `moments`, u is the value and v is this less
  // the mean.
  const void* x = nullptr;
  const Moments* moments = nullptr;
};
// First passes `values` through the tail, in place.
void SumChannels(const Launch& launch, int channels, void* values, const Tail& tail, const ChannelSums& sums);
// The sums of u.
void PlainTotals(const Launch& launch, const double* totals, int channels, float* sums);

// What op::BatchNorm and op::BatchNormGradient share. Without totals, the moving statistics are used.
struct NormOperands {
  Normalization norm;
  const void* x;
  const float* gamma;
  Moments* moments;
  ChannelSums sums;
};
// In both, rows beyond the batch become zero before the tail.
void Normalize(const Launch& launch, const NormOperands& operands, const float* beta, const float* mean,
               const float* variance, float* dmean, float* dvariance, const Tail& tail, void* y);
void NormalizeGradient(const Launch& launch, const NormOperands& operands, const void* dy, float* dgamma, float* dbeta,
                       const Tail& tail, void* dx);

// In convolution_kernels.cu and kernel_gradient_kernels.cu. They read channels in eights and write them in sixteens, go
// back only through strides of 1 and 2, and need a tile to fit in shared memory. Kernels are in a prepared form.

bool CanConvolve(bool bfloat16, int rows, const Window& window);
bool CanConvolveBack(bool bfloat16, int rows, const Window& window);
bool CanFindKernelGradient(bool bfloat16, int rows, const Window& window);

void Convolve(const Launch& launch, int rows, const Window& window, const void* x, const void* kernel, const Tail& tail,
              const ChannelSums& sums, void* y);
void ConvolveBack(const Launch& launch, int rows, const Window& window, const void* dy, const void* kernel,
                  const Tail& tail, const ChannelSums& sums, void* dx);
int64_t KernelGradientScratchBytes(bool bfloat16, int rows, const Window& window, bool bias);
// `dbias` may be null.
void KernelGradient(const Launch& launch, int rows, const Window& window, const void* x, const void* dy, float* scratch,
                    const KernelForms& dkernel, float* dbias);

// In thin_product_kernels.cu.

inline constexpr int kMostThinOutputs = 16;

void MultiplyThin(const Launch& launch, const Product& size, const void* x, const void* kernel, const Tail& tail,
                  void* y);
void MultiplyThinBack(const Launch& launch, const Product& size, const void* dy, const void* kernel, const Tail& tail,
                      void* dx);
// For any number of outputs; with no inputs, it only sums dy's columns. `dbias` may be null.
void ThinGradient(const Launch& launch, const Product& size, const void* x, const void* dy, float* dkernel,
                  float* dbias);

// In row_kernels.cu. `scratch` has room for three floats for each value.

void Softmax(const Launch& launch, int64_t rows, int width, const void* x, float* scratch, void* y);
void SoftmaxGradient(const Launch& launch, int64_t rows, int width, const void* dy, const void* y, float* scratch,
                     void* dx);
// `predictions` and `results` have a row for each example, as in LossRow.
void Loss(const Launch& launch, int rows, const Objective& objective, const float* class_weights, const void* x,
          float* scratch, float* predictions, float* results, void* dx);
// Into the batch's score. `penalty` may be null.
void SumScores(const Launch& launch, const Objective& objective, const float* predictions, const float* results,
               const float* penalty);

// In portable_kernels.cu.

// Fills in `addresses.batch` itself.
void RunLines(const Launch& launch, const PortableOp& op, const Addresses& addresses);

// In lstm_kernels.cu.

// Fused kernels work on tiles of this many rows and units.
inline constexpr int kLstmTile = 16;

struct LstmOperands {
  Recurrence lstm;
  int rows;
  int step;
  // Notes, one step after another.
  float* gates;
  float* cells;
  // The recurrent kernel, transposed if going forward, when the launch is to compute the step's product itself.
  // Otherwise `product` holds it.
  const void* recurrent;
  const float* product;
  // The product's other factor, which the step before wrote, and room for this step's. Rows are padded to a tile.
  const void* carried_in;
  void* carried_out;
  // May be null.
  const void* mask;
};
void LstmStep(const Launch& launch, const LstmOperands& operands, const void* inputs, void* states, void* y);
// `dcell` has room for two floats for each row and unit.
void LstmStepGradient(const Launch& launch, const LstmOperands& operands, const void* dy, float* dcell, void* dinputs);

}  // namespace halyard::cuda
