#include "nn/backend/cuda/compiler.h"

namespace halyard::cuda {
namespace {

// Tensor cores want channels in eights. A first layer's one or three are padded with zeros.
Window Padded(Window window) {
  if (window.groups == 1) window.in_channels = std::max(window.in_channels, 8);
  return window;
}

int64_t KernelValues(const Window& w) {
  return int64_t{w.y.size} * w.x.size * (w.in_channels / w.groups) * w.out_channels;
}
int64_t InputValues(int rows, const Window& w) { return int64_t{rows} * w.y.in * w.x.in * w.in_channels; }

KernelForms FormsOf(const Window& w, bool by_input = false) {
  return {nullptr,        nullptr, w.y.size * w.x.size, w.in_channels / w.groups, Padded(w).in_channels / w.groups,
          w.out_channels, by_input};
}

}  // namespace

bool Compiler::UsesOwnKernel(const Window& unpadded, Unknown unknown) const {
  // With more channels, cuDNN's large tiles win.
  constexpr int64_t kMostChannelPairs = 64 * 64;
  const Window w = Padded(unpadded);
  const auto can = unknown == Unknown::kOutput  ? CanConvolve
                   : unknown == Unknown::kInput ? CanConvolveBack
                                                : CanFindKernelGradient;
  return precision_ != GpuPrecision::kExact && w.groups == 1 &&
         int64_t{w.in_channels} * w.out_channels <= kMostChannelPairs &&
         can(precision_ == GpuPrecision::kBfloat16, graph_.rows, w);
}

// One launch for all of the model's kernels.
void Compiler::PrepareKernels() {
  std::vector<std::tuple<KernelForms, Operand, Operand>> kernels;
  std::vector<Operand> uses;
  for (const Op& op : graph_.ops) {
    KernelForms forms = {};
    if (op.Is<op::Conv>() || (op.Is<op::ConvInputGradient>() && UsesOwnKernel(*op.As<Window>(), Unknown::kInput))) {
      forms = FormsOf(*op.As<Window>(), !op.Is<op::Conv>());
    } else if (const auto* lstm = std::get_if<op::Lstm>(&op.kind); lstm != nullptr && FusesProduct(*lstm)) {
      forms = {nullptr, nullptr, 1, lstm->units, lstm->units, 4 * lstm->units};
    } else {
      continue;
    }
    uses.push_back(prepared_[{op.in[1], forms.by_input}] =
                       list_.NewBuffer(BytesFor(int64_t{forms.taps} * forms.padded_in * forms.out)));
    kernels.emplace_back(forms, Of(op.in[1]), uses.back());
  }
  list_.Add(uses, [kernels](const Lane& lane) {
    std::vector<KernelForms> bound;
    bound.reserve(kernels.size());
    for (const auto& [forms, keras, prepared] : kernels) bound.push_back(forms.With(lane.As(keras), lane[prepared]));
    PrepareKernelForms(lane, bound.data(), bound.size());
  });
}

Operand Compiler::PaddedInput(const Window& window, TensorId x) {
  const op::ShiftChannels widen = {window.in_channels, Padded(window).in_channels, 0};
  if (widen.in_channels == widen.out_channels) return Of(x);
  Operand& padded = padded_[{x, window.in_channels}];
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
  const Operand x = PaddedInput(window, op.in[0]), kernel = prepared_[{op.in[1], false}], y = Of(op.out[0]);
  tail_.TakeBias(Of(op.in[2]), window.out_channels);
  if (UsesOwnKernel(window, Unknown::kOutput)) {
    const PendingSums sums = SumsForNextOp(op, window.out_channels);
    AddTailed({x, kernel}, op, [=, rows = graph_.rows](const Lane& lane, const Tail& tail, void* out) {
      Convolve(lane, rows, Padded(window), lane[x], lane[kernel], tail, sums.In(lane), out);
    });
    return;
  }
  const ConvolutionPlan& plan = card_.cudnn().Plan(graph_.rows, Padded(window), Unknown::kOutput, precision_);
  const Operand workspace = list_.NewBuffer(plan.workspace_bytes);
  list_.Add({x, kernel, y, workspace},
            [=](const Lane& lane) { plan.launch(lane.stream, lane[x], lane[kernel], lane[y], lane[workspace]); });
}

void Compiler::Add(const op::ConvInputGradient& window, const Op& op) {
  const bool own = UsesOwnKernel(window, Unknown::kInput);
  const Operand dy = Of(op.in[0]), kernel = prepared_[{op.in[1], own}];
  if (own) {
    const PendingSums sums = SumsForNextOp(op, window.in_channels);
    AddTailed({dy, kernel}, op, [=, rows = graph_.rows](const Lane& lane, const Tail& tail, void* dx) {
      ConvolveBack(lane, rows, window, lane[dy], lane[kernel], tail, sums.In(lane), dx);
    });
    return;
  }
  const ConvolutionPlan& plan = card_.cudnn().Plan(graph_.rows, Padded(window), Unknown::kInput, precision_);
  const op::ShiftChannels narrow = {Padded(window).in_channels, window.in_channels, 0};
  const bool padded = narrow.in_channels != narrow.out_channels;
  const Operand dx = padded ? list_.NewBuffer(BytesFor(InputValues(graph_.rows, Padded(window)))) : Of(op.out[0]);
  const Operand workspace = list_.NewBuffer(plan.workspace_bytes);
  list_.Add({dx, kernel, dy, workspace},
            [=](const Lane& lane) { plan.launch(lane.stream, lane[dx], lane[kernel], lane[dy], lane[workspace]); });
  if (padded) {
    AddTailed({dx}, op,
              [=](const Lane& lane, const Tail& tail, void* out) { ShiftChannels(lane, narrow, lane[dx], tail, out); });
  }
}

void Compiler::Add(const op::ConvKernelGradient& window, const Op& op) {
  const Operand x = PaddedInput(window, op.in[0]), dy = Of(op.in[1]), dkernel = Of(op.out[0]), dbias = Of(op.out[1]);
  if (UsesOwnKernel(window, Unknown::kKernel)) {
    const Operand scratch = list_.NewBuffer(
        KernelGradientScratchBytes(precision_ == GpuPrecision::kBfloat16, graph_.rows, Padded(window), dbias.exists()));
    list_.AddBranch({x, dy, scratch}, [=, rows = graph_.rows](const Lane& lane) {
      KernelGradient(lane, rows, Padded(window), lane[x], lane[dy], lane.As(scratch),
                     FormsOf(window).With(lane.As(dkernel), nullptr), lane.As(dbias));
    });
    return;
  }
  const ConvolutionPlan& plan = card_.cudnn().Plan(graph_.rows, Padded(window), Unknown::kKernel, precision_);
  const Operand raw = list_.NewBuffer(BytesFor(KernelValues(Padded(window)))),
                workspace = list_.NewBuffer(plan.workspace_bytes);
  list_.AddBranch({x, raw, dy, workspace}, [=](const Lane& lane) {
    plan.launch(lane.stream, lane[x], lane[raw], lane[dy], lane[workspace]);
    KernelToKeras(lane, FormsOf(window).With(lane.As(dkernel), lane[raw]));
  });
  AddBiasGradient(op.in[1], op.out[1]);
}

}  // namespace halyard::cuda
