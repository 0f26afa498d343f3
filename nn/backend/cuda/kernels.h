// The back end's own kernels. Each function only launches. `void*` operands are activations, of the launch's type.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "nn/graph.h"
#include "nn/normalization_math.h"
#include "optim/rules.h"

namespace halyard::cuda {

struct DeviceScore {
  float loss;
  int correct;
};

// All that differs from one run of a CUDA graph to the next. Kernels read it from a fixed place.
struct DeviceBatch {
  const void* features;
  const float* labels;
  const uint32_t* examples;
  DeviceScore* score;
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

struct UpdateOperands {
  float* planes[1 + kMaxStatePlanes];
  // The variables as bfloat16, or null.
  void* rounded;
  // Each lane's follow the last's, `size` floats later.
  const float* gradients;
  int64_t size;
  int64_t trained_size;
  int lanes;
  bool async;
};
// `launch.batch` is the first lane's. Positions are multiples of 4.
void Update(const Launch& launch, RuleKind kind, const UpdateOperands& operands, int64_t begin, int64_t end);

void RoundToBfloat16(cudaStream_t stream, const float* values, void* rounded, int64_t count);

// A convolution's kernel as Keras has it, [taps, in, out] floats, and as cuDNN does, [out, taps, padded_in].
struct KernelForms {
  float* keras;
  void* cudnn;
  int taps;
  int in;
  int padded_in;
  int out;
};
void KernelsToCudnn(const Launch& launch, const KernelForms* kernels, int count);
void KernelToKeras(const Launch& launch, const KernelForms& kernel);

// In map_kernels.cu.

void LoadFeatures(const Launch& launch, bool bytes, const Tail& tail, void* x);
void ApplyTail(const Launch& launch, const void* x, const Tail& tail, void* y);
void ShiftChannels(const Launch& launch, const op::ShiftChannels& shift, const void* x, const Tail& tail, void* y);
// Pools relu(x + bias), as far as those are given.
void MaxPool(const Launch& launch, const Window& window, const void* x, const float* bias, bool relu, const Tail& tail,
             void* y, uint16_t* choices);
void MaxPoolGradient(const Launch& launch, const Window& window, const void* dy, const uint16_t* choices,
                     const Tail& tail, void* dx);
void AveragePool(const Launch& launch, const Window& window, const void* x, const Tail& tail, void* y);
void AveragePoolGradient(const Launch& launch, const Window& window, const void* dy, const Tail& tail, void* dx);
// `dy` may be null. Rows beyond the batch become zero before the tail.
void MapChannels(const Launch& launch, int channels, const ChannelMap* maps, const void* x, const void* dy,
                 const Tail& tail, void* out);

// In column_kernels.cu. Sums are taken in a fixed order.

// Room for the sums of a matrix's columns. `counters` starts as zeros and is left so.
struct ColumnScratch {
  static int64_t PartialBytes(int64_t rows, int columns);
  static int64_t CounterBytes(int columns);
  float* partials;
  unsigned* counters;
};
void SumColumns(const Launch& launch, int64_t rows, int columns, const void* matrix, ColumnScratch scratch,
                float* sums);

// The operands of op::BatchNorm and op::BatchNormGradient, and the maps that they lead to.
struct NormOperands {
  Normalization norm;
  int rows;
  const void* x;
  const float* gamma;
  Moments* moments;
  ChannelMap* maps;
  ColumnScratch scratch;
};
void FindNormalizingMaps(const Launch& launch, const NormOperands& operands, const float* beta, const float* mean,
                         const float* variance, float* dmean, float* dvariance);
// First passes `dy` through `dy_tail`, in place.
void FindGradientMaps(const Launch& launch, const NormOperands& operands, void* dy, const Tail& dy_tail, float* dgamma,
                      float* dbeta);

// In row_kernels.cu. `scratch` has room for three floats for each value.

void Softmax(const Launch& launch, int64_t rows, int width, const void* x, float* scratch, void* y);
void SoftmaxGradient(const Launch& launch, int64_t rows, int width, const void* dy, const void* y, float* scratch,
                     void* dx);
void Loss(const Launch& launch, int rows, const op::Loss& loss, int label_width, const void* x, float* scratch,
          RowScore* scores, void* dx);
// Into the batch's score.
void SumScores(const Launch& launch, const RowScore* scores);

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
  // The recurrent kernel, if the launch is to compute the step's product itself. Otherwise `product` holds it.
  const void* recurrent;
  const float* product;
  // The product's other factor, which the step before wrote, and room for this step's. Rows are padded to a tile.
  const void* carried_in;
  void* carried_out;
};
void LstmStep(const Launch& launch, const LstmOperands& operands, const void* inputs, void* states, void* y);
void LstmStepGradient(const Launch& launch, const LstmOperands& operands, const void* dy, float* dcell, void* dinputs);

}  // namespace halyard::cuda
