#include "nn/backend/cuda/round_graph.h"

#include "absl/cleanup/cleanup.h"
#include "nn/backend/cuda/compiler.h"

namespace halyard::cuda {

RoundGraph::RoundGraph(Card& card, GpuPrecision precision, const Graph& graph, const Examples& examples,
                       const DeviceVariables& variables, const Options& options) {
  const std::shared_ptr<const DeviceExamples> copy = card.CopyOf(examples);
  feeders_.resize(options.rounds_at_once > 1 ? 2 : 1);
  for (auto& feeder : feeders_) {
    feeder = std::make_unique<Feeder>(graph, examples, copy, options.lanes, options.rounds_at_once);
  }
  current_ = DeviceMemory(options.lanes * sizeof(DeviceBatch));
  cursor_ = DeviceMemory(sizeof(void*));
  if (options.after_gradients) gradients_ = DeviceMemory(options.lanes * variables.size * sizeof(float));

  if (const std::span weights(graph.class_weights); !weights.empty()) {
    class_weights_ = DeviceMemory(weights.size_bytes());
    CopyNow(class_weights_.get(), weights.data(), weights.size_bytes());
  }

  LaunchList list;
  std::unique_lock lock(card.compiling());
  Compiler(graph, examples, precision, card, list).Compile();
  lock.unlock();
  const int64_t arena_bytes = list.Place();
  arenas_ = DeviceMemory(options.lanes * arena_bytes);
  const Lane first_lane = {{stream(), precision == GpuPrecision::kBfloat16, current_.get<DeviceBatch>()},
                           arenas_.get(),
                           nullptr,
                           variables.values.get<float>(),
                           variables.rounded.get(),
                           gradients_.get<float>(),
                           class_weights_.get<float>()};

  lock.lock();
  // Relaxed, because other trials allocate and launch meanwhile.
  Check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeRelaxed));
  cudaGraph_t captured = nullptr;
  absl::Cleanup abandon = [&] { cudaStreamEndCapture(stream(), &captured), cudaGetLastError(); };
  Capture(list, first_lane, arena_bytes, variables.size, options);
  std::move(abandon).Cancel();
  Check(cudaStreamEndCapture(stream(), &captured));
  lock.unlock();
  const Owned<cudaGraph_t, cudaGraphDestroy> owned(captured);
  cudaGraphExec_t executable = nullptr;
  Check(cudaGraphInstantiate(&executable, captured, cudaGraphInstantiateFlagUseNodePriority));
  executable_.reset(executable);
}

RoundGraph::~RoundGraph() { cudaStreamSynchronize(stream()); }

void RoundGraph::Capture(const LaunchList& list, const Lane& first_lane, int64_t arena_bytes, int64_t size,
                         const Options& options) {
  NextRound(stream(), cursor_.get<const DeviceBatch*>(), current_.get<DeviceBatch>(), options.lanes);
  int64_t unfinished = size;
  const auto finish_from = [&](cudaStream_t on, int64_t from) {
    options.after_gradients({on, first_lane.bfloat16, first_lane.batch}, first_lane.gradients, from,
                            std::exchange(unfinished, from));
  };
  // The first lane is captured last, on the main stream. Its milestones wait for the others' same ones.
  std::vector<Stream> others;
  std::multimap<int64_t, Event> reached;
  for (int index = 1; index < options.lanes; ++index) {
    Lane lane = first_lane;
    lane.stream = others.emplace_back(NewStream(/*urgent=*/true)).get();
    lane.batch += index;
    lane.arena += index * arena_bytes;
    lane.gradients += index * size;
    Follow(lane.stream, stream());
    list.Capture(lane, [&](cudaStream_t on, int64_t from) {
      Check(cudaEventRecord(reached.emplace(from, NewEvent())->second.get(), on));
    });
  }
  list.Capture(first_lane, [&](cudaStream_t on, int64_t from) {
    for (auto [each, end] = reached.equal_range(from); each != end; ++each) {
      Check(cudaStreamWaitEvent(on, each->second.get()));
    }
    finish_from(on, from);
  });
  for (const Stream& other : others) Follow(stream(), other.get());
  if (options.after_gradients) finish_from(stream(), 0);
  Check(cudaGetLastError());
}

absl::Status RoundGraph::Run(int64_t rounds, WorkSource source, ScoreSink sink, absl::FunctionRef<void()> launched) {
  absl::Status status;
  size_t turn = 0;
  for (int64_t first = 0; first < rounds; ++turn) {
    Feeder& feeder = *feeders_[turn % feeders_.size()];
    status = feeder.Collect(sink);
    if (!status.ok()) break;
    const int count = std::min<int64_t>(feeder.capacity(), rounds - first);
    feeder.Send(first, count, source, stream(), cursor_.get<const DeviceBatch*>());
    for (int round = 0; round < count; ++round) Check(cudaGraphLaunch(executable_.get(), stream()));
    feeder.MarkLaunched(stream());
    launched();
    first += count;
  }
  for (size_t rest = 0; rest < feeders_.size(); ++rest) {
    status.Update(feeders_[(turn + rest) % feeders_.size()]->Collect(sink));
  }
  return status;
}

}  // namespace halyard::cuda
