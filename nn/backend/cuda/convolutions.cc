#include "nn/backend/cuda/convolutions.h"

#include <cudnn.h>

#include <algorithm>
#include <optional>

namespace halyard::cuda {
namespace {

constexpr int64_t kMostWorkspaceBytes = 1 << 30;
constexpr int64_t kInputId = 1, kKernelId = 2, kOutputId = 3;

void Check(cudnnStatus_t result) {
  if (result != CUDNN_STATUS_SUCCESS) throw Error{Failure("cuDNN: ", cudnnGetErrorString(result))};
}

// One of cuDNN's back-end descriptors. Copies share it, and it keeps those that it refers to alive.
class Description {
 public:
  explicit Description(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t raw = nullptr;
    Check(cudnnBackendCreateDescriptor(type, &raw));
    raw_.reset(raw, cudnnBackendDestroyDescriptor);
  }

  cudnnBackendDescriptor_t get() const { return raw_.get(); }

  template <typename T>
  Description& Set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                   std::initializer_list<T> values) {
    Check(cudnnBackendSetAttribute(get(), name, type, values.size(), static_cast<const void*>(values.begin())));
    return *this;
  }
  Description& Set(cudnnBackendAttributeName_t name, std::initializer_list<int64_t> values) {
    return Set(name, CUDNN_TYPE_INT64, values);
  }
  Description& Refer(cudnnBackendAttributeName_t name, const Description& other) {
    parts_.push_back(other);
    return Set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, {other.get()});
  }

  bool TryToFinish() const { return cudnnBackendFinalize(get()) == CUDNN_STATUS_SUCCESS; }
  Description Finished() const {
    Check(cudnnBackendFinalize(get()));
    return *this;
  }

  // Overwrites as many of `values` as it has, and drops the rest.
  template <typename T>
  std::vector<T> Get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, std::vector<T> values) const {
    int64_t count = 0;
    Check(cudnnBackendGetAttribute(get(), name, type, values.size(), &count, static_cast<void*>(values.data())));
    values.resize(std::min<size_t>(count, values.size()));
    return values;
  }

 private:
  std::vector<Description> parts_;
  std::shared_ptr<std::remove_pointer_t<cudnnBackendDescriptor_t>> raw_;
};

Description ChannelsLast(int64_t id, cudnnDataType_t type, int64_t count, int64_t height, int64_t width,
                         int64_t channels) {
  return Description(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, {type})
      .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, {count, channels, height, width})
      .Set(CUDNN_ATTR_TENSOR_STRIDES, {height * width * channels, 1, width * channels, channels})
      .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16})
      .Finished();
}

// cuDNN names the same attributes anew for each unknown.
struct Attributes {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t input, kernel, output, convolution, alpha, beta;
};

constexpr Attributes kAttributes[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA}};

Description Problem(cudnnHandle_t handle, int rows, const Window& w, Unknown unknown, cudnnDataType_t type) {
  const Description convolution =
      Description(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, {CUDNN_DATA_FLOAT})
          .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, {CUDNN_CROSS_CORRELATION})
          .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
          .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {w.y.pad_before, w.x.pad_before})
          .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {w.y.pad_after, w.x.pad_after})
          .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1})
          .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {w.y.stride, w.x.stride})
          .Finished();
  const Attributes& names = kAttributes[static_cast<int>(unknown)];
  const Description operation =
      Description(names.operation)
          .Refer(names.input, ChannelsLast(kInputId, type, rows, w.y.in, w.x.in, w.in_channels))
          .Refer(names.kernel,
                 ChannelsLast(kKernelId, type, w.out_channels, w.y.size, w.x.size, w.in_channels / w.groups))
          .Refer(names.output, ChannelsLast(kOutputId, type, rows, w.y.out, w.x.out, w.out_channels))
          .Refer(names.convolution, convolution)
          .Set(names.alpha, CUDNN_TYPE_FLOAT, {1.0F})
          .Set(names.beta, CUDNN_TYPE_FLOAT, {0.0F})
          .Finished();
  return Description(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .Refer(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
      .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, {handle})
      .Finished();
}

// Best first.
std::vector<Description> Candidates(const Description& problem, cudnnBackendHeurMode_t mode) {
  constexpr int kMostCandidates = 64;
  Description heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.Refer(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, problem)
      .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, {mode});
  if (!heuristics.TryToFinish()) return {};
  std::vector<Description> candidates;
  std::vector<cudnnBackendDescriptor_t> raw(kMostCandidates);
  for (cudnnBackendDescriptor_t& each : raw) each = candidates.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get();
  const size_t count = heuristics.Get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, raw).size();
  candidates.erase(candidates.begin() + count, candidates.end());
  return candidates;
}

bool Acceptable(const Description& candidate, GpuPrecision precision) {
  const Description engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  candidate.Get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::vector{engine.get()});
  for (const auto note : engine.Get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                    std::vector<cudnnBackendNumericalNote_t>(CUDNN_NUMERICAL_NOTE_TYPE_COUNT))) {
    if (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC || note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
        note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
        (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && precision == GpuPrecision::kExact)) {
      return false;
    }
  }
  // Compiling at run time would take longer than many a trial.
  const auto behaviours = engine.Get(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                     std::vector<cudnnBackendBehaviorNote_t>(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT));
  return !std::ranges::contains(behaviours, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
}

std::optional<ConvolutionPlan> TryToPlan(cudnnHandle_t handle, const Description& problem,
                                         const Description& candidate) {
  Description plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, {handle})
      .Refer(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, candidate);
  if (!plan.TryToFinish()) return std::nullopt;
  const int64_t bytes =
      plan.Get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, std::vector<int64_t>(1))[0];
  if (bytes > kMostWorkspaceBytes) return std::nullopt;
  return ConvolutionPlan{
      bytes, [handle, plan, problem](cudaStream_t stream, void* input, void* kernel, void* output, void* workspace) {
        const Description operands =
            Description(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                .Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {kInputId, kKernelId, kOutputId})
                .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, {input, kernel, output})
                .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, {workspace})
                .Finished();
        Check(cudnnSetStream(handle, stream));
        Check(cudnnBackendExecute(handle, plan.get(), operands.get()));
      }};
}

}  // namespace

const ConvolutionPlan& Cudnn::Plan(int rows, const Window& w, Unknown unknown, GpuPrecision precision) {
  std::vector<int> key = {
      rows, w.in_channels, w.out_channels, w.groups, static_cast<int>(unknown), static_cast<int>(precision)};
  for (const Slide& s : {w.y, w.x}) key.insert(key.end(), {s.in, s.size, s.stride, s.pad_before, s.pad_after});
  if (const auto kept = plans_.find(key); kept != plans_.end()) return kept->second;
  if (!handle_) {
    cudnnHandle_t handle = nullptr;
    Check(cudnnCreate(&handle));
    handle_.reset(handle, cudnnDestroy);
  }
  const Description problem = Problem(handle_.get(), rows, w, unknown,
                                      precision == GpuPrecision::kBfloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT);
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Description& candidate : Candidates(problem, mode)) {
      if (!Acceptable(candidate, precision)) continue;
      if (std::optional<ConvolutionPlan> plan = TryToPlan(handle_.get(), problem, candidate)) {
        return plans_[key] = *std::move(plan);
      }
    }
  }
  throw Error{BadInput("cuDNN has no deterministic way to run a ", w.y.size, " x ", w.x.size, " convolution from ",
                       w.in_channels, " to ", w.out_channels, " channels on ", w.y.in, " x ", w.x.in, " images")};
}

}  // namespace halyard::cuda
