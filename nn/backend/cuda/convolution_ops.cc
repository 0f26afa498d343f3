#include "nn/backend/cuda/compiler.h"

namespace halyard::cuda {
namespace {

// cuDNN's tensor-core engines want channels in eights. A first layer's one or three are padded with zeros.
Window Padded(Window window) {
  window.in_channels = std::max(window.in_channels, 8);
  return window;
}

int64_t KernelValues(const Window& w) { return int64_t{w.y.size} * w.x.size * w.in_channels * w.out_channels; }
int64_t InputValues(int rows, const Window& w) { return int64_t{rows} * w.y.in * w.x.in * w.in_channels; }

KernelForms FormsOf(const Window& w, const Lane& lane, Operand keras, Operand cudnn) {
  return {lane.As(keras), lane[cudnn], w.y.size * w.x.size, w.in_channels, Padded(w).in_channels, w.out_channels};
}

}  // namespace

// One launch for all of the model's convolutions.
void Compiler::PrepareKernels() {
  std::vector<std::tuple<Window, Operand, Operand>> kernels;
  std::vector<Operand> uses;
  for (const Op& op : graph_.ops) {
    if (!op.Is<op::Conv>()) continue;
    uses.push_back(for_cudnn_[op.in[1]] = list_.NewBuffer(BytesFor(KernelValues(Padded(*op.As<Window>())))));
    kernels.emplace_back(*op.As<Window>(), Of(op.in[1]), uses.back());
  }
  list_.Add(uses, [kernels](const Lane& lane) {
    std::vector<KernelForms> forms;
    forms.reserve(kernels.size());
    for (const auto& [window, keras, cudnn] : kernels) forms.push_back(FormsOf(window, lane, keras, cudnn));
    KernelsToCudnn(lane, forms.data(), forms.size());
  });
}

Operand Compiler::PaddedInput(const Window& window, TensorId x) {
  const op::ShiftChannels widen = {window.in_channels, Padded(window).in_channels, 0};
  if (widen.in_channels == widen.out_channels) return Of(x);
  Operand& padded = for_cudnn_[x];
  if (!padded.exists()) {
    const Tail tail = PlainTail(InputValues(graph_.rows, Padded(window)));
    padded = list_.NewBuffer(BytesFor(tail.size));
    list_.Add({Of(x), padded}, [=, in = Of(x), out = padded](const Lane& lane) {
      ShiftChannels(lane, widen, lane[in], tail, lane[out]);
    });
  }
  return padded;
}

void Compiler::Add(const op::Conv& window, const Op& op) {
  const ConvolutionPlan& plan = card_.cudnn().Plan(graph_.rows, Padded(window), Unknown::kOutput, precision_);
  const Operand x = PaddedInput(window, op.in[0]), kernel = for_cudnn_[op.in[1]], y = Of(op.out[0]);
  const Operand workspace = list_.NewBuffer(plan.workspace_bytes);
  list_.Add({x, kernel, y, workspace},
            [=](const Lane& lane) { plan.launch(lane.stream, lane[x], lane[kernel], lane[y], lane[workspace]); });
  tail_.bias = Of(op.in[2]);
  tail_.tail.bias_width = tail_.bias.exists() ? window.out_channels : 0;
}

void Compiler::Add(const op::ConvInputGradient& window, const Op& op) {
  const ConvolutionPlan& plan = card_.cudnn().Plan(graph_.rows, Padded(window), Unknown::kInput, precision_);
  const op::ShiftChannels narrow = {Padded(window).in_channels, window.in_channels, 0};
  const bool padded = narrow.in_channels != narrow.out_channels;
  const Operand dx = padded ? list_.NewBuffer(BytesFor(InputValues(graph_.rows, Padded(window)))) : Of(op.out[0]);
  const Operand dy = Of(op.in[0]), kernel = for_cudnn_[op.in[1]], workspace = list_.NewBuffer(plan.workspace_bytes);
  list_.Add({dx, kernel, dy, workspace},
            [=](const Lane& lane) { plan.launch(lane.stream, lane[dx], lane[kernel], lane[dy], lane[workspace]); });
  if (padded)
    AddTailed({dx}, op,
              [=](const Lane& lane, const Tail& tail, void* out) { ShiftChannels(lane, narrow, lane[dx], tail, out); });
}

void Compiler::Add(const op::ConvKernelGradient& window, const Op& op) {
  const ConvolutionPlan& plan = card_.cudnn().Plan(graph_.rows, Padded(window), Unknown::kKernel, precision_);
  const Operand x = PaddedInput(window, op.in[0]), dy = Of(op.in[1]), dkernel = Of(op.out[0]);
  const Operand raw = list_.NewBuffer(BytesFor(KernelValues(Padded(window)))),
                workspace = list_.NewBuffer(plan.workspace_bytes);
  list_.AddBranch({x, raw, dy, workspace}, [=](const Lane& lane) {
    plan.launch(lane.stream, lane[x], lane[raw], lane[dy], lane[workspace]);
    KernelToKeras(lane, FormsOf(window, lane, dkernel, raw));
  });
  AddBiasGradient(dy, int64_t{graph_.rows} * window.y.out * window.x.out, op.out[1]);
}

}  // namespace halyard::cuda
