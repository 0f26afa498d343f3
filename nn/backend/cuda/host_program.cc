#include "nn/backend/cuda/round_graph.h"
#include "nn/backend/cuda/trainers.h"

namespace halyard::cuda {
namespace {

// Up to the end of the last variable, in whole packs. The flat buffer is padded at least that far.
int64_t FlatSize(const Graph& graph) {
  int64_t size = 0;
  for (const Tensor& tensor : graph.tensors) {
    if (tensor.storage == Storage::kVariable) size = std::max(size, tensor.offset + tensor.size);
  }
  return RoundUp<int64_t>(size, 4);
}

class HostProgram : public Program {
 public:
  HostProgram(Card& card, GpuPrecision precision, const Graph& graph, const Examples& examples)
      : ordinal_(card.ordinal()), variables_(FlatSize(graph), precision) {
    RoundGraph::Options options;
    if (graph.pass == Pass::kTraining) {
      options.after_gradients = [this](const Launch& launch, const float*, int64_t begin, int64_t end) {
        const Part& part = parts_.emplace_back(Part{begin, end});
        Check(cudaEventRecordWithFlags(part.computed.get(), launch.stream, cudaEventRecordExternal));
      };
    }
    round_ = std::make_unique<RoundGraph>(card, precision, graph, examples, variables_, options);
  }

  absl::Status Run(const Batch& batch, const float* variables, float* gradients, GradientsReady ready,
                   Score& score) override {
    absl::Status status;
    RETURN_IF_ERROR(Guard(ordinal_, [&] {
      Check(cudaMemcpyAsync(variables_.values.get(), variables, variables_.size * sizeof(float), cudaMemcpyHostToDevice,
                            round_->stream()));
      if (variables_.rounded.get() != nullptr) {
        RoundToBfloat16(round_->stream(), variables_.values.get<float>(), variables_.rounded.get(), variables_.size);
      }
      const auto keep = [&](int64_t, int, const Score& result) { return score.Add(result.sums), absl::OkStatus(); };
      status =
          round_->Run(1, [&](int64_t, int) { return Work{batch}; }, keep, [&] { SendGradients(gradients, ready); });
    }));
    return status;
  }

 private:
  struct Part {
    int64_t begin;
    int64_t end;
    Event computed = NewEvent();
    Event copied = NewEvent(/*spin=*/true);
  };

  void SendGradients(float* gradients, GradientsReady ready) const {
    for (const Part& part : parts_) {
      Check(cudaStreamWaitEvent(copies_.get(), part.computed.get()));
      Check(cudaMemcpyAsync(gradients + part.begin, round_->gradients() + part.begin,
                            (part.end - part.begin) * sizeof(float), cudaMemcpyDeviceToHost, copies_.get()));
      Check(cudaEventRecord(part.copied.get(), copies_.get()));
    }
    for (const Part& part : parts_) {
      Check(cudaEventSynchronize(part.copied.get()));
      ready(part.begin);
    }
  }

  const int ordinal_;
  const DeviceVariables variables_;
  const Stream copies_ = NewStream();
  std::vector<Part> parts_;
  std::unique_ptr<RoundGraph> round_;
};

}  // namespace

std::unique_ptr<Program> NewProgram(Card& card, GpuPrecision precision, const Graph& graph, const Examples& examples) {
  return std::make_unique<HostProgram>(card, precision, graph, examples);
}

}  // namespace halyard::cuda
