// The ops of nn/ops, with a warp for each line.
#include "nn/backend/cuda/kernel_tools.cuh"

namespace halyard::cuda {
namespace {

constexpr int kLinesPerBlock = 4;

template <typename T, typename Kind>
__global__ void LineKernel(Kind kind, Operands<T> operands, const DeviceBatch* batch) {
  AwaitInputs();
  const int64_t line = int64_t{blockIdx.x} * kLinesPerBlock + threadIdx.x / 32;
  if (line >= kind.lines) return;
  operands.batch = {batch->features, batch->row_bytes,      batch->examples,
                    batch->rows,     batch->gradient_scale, batch->faults};
  kind.Run(Warp{static_cast<int>(threadIdx.x % 32)}, line, operands);
}

template <typename Kind>
void StartLines(const Launch& launch, const Kind& kind, const Addresses& addresses) {
  WithType(launch, [&](auto type) {
    using T = decltype(type);
    Start(LineKernel<T, Kind>, launch.stream, DivideUp<int64_t>(kind.lines, kLinesPerBlock), 32 * kLinesPerBlock, kind,
          Operands<T>{addresses}, launch.batch);
  });
}

}  // namespace

void RunLines(const Launch& launch, const PortableOp& op, const Addresses& addresses) {
  std::visit([&](const auto& kind) { StartLines(launch, kind, addresses); }, op);
}

}  // namespace halyard::cuda
