#include "nn/backend/cuda/launch_list.h"

namespace halyard::cuda {
namespace {

constexpr int kEnd = INT32_MAX;

}  // namespace

void* Lane::operator[](Operand operand) const {
  if (!operand.exists()) return nullptr;
  switch (operand.home) {
    case Operand::Home::kArena:
      return arena + plan->offset(operand.at);
    case Operand::Home::kGradients:
      return gradients + operand.at;
    case Operand::Home::kVariablesAsActivations:
      if (bfloat16) return static_cast<uint16_t*>(rounded) + operand.at;
      [[fallthrough]];
    default:
      return variables + operand.at;
  }
}

void LaunchList::Use(const std::vector<Operand>& uses, int step) {
  for (const Operand operand : uses) {
    if (operand.exists() && operand.home == Operand::Home::kArena) plan_.Use(operand.at, step);
  }
}

Operand LaunchList::NewLastingBuffer(int64_t bytes) {
  const Operand buffer = NewBuffer(bytes);
  for (const int step : {0, kEnd}) Use({buffer}, step);
  return buffer;
}

void LaunchList::Add(const std::vector<Operand>& uses, Step step) {
  Use(uses, entries_.size());
  entries_.push_back({std::move(step)});
}

void LaunchList::AddBranch(const std::vector<Operand>& uses, Step step) {
  // A branch may run at any time before the end.
  Use(uses, kEnd);
  Add(uses, std::move(step));
  entries_.back().branch = true;
}

void LaunchList::AddAfterBranches(const std::vector<Operand>& uses, Step step) {
  AddBranch(uses, std::move(step));
  entries_.back().after_branches = true;
}

void LaunchList::AddMilestone(int64_t from) { entries_.push_back({.milestone = from}); }

void LaunchList::Capture(Lane lane, const Milestone& milestone) const {
  lane.plan = &plan_;
  // A captured stream only records what depends on what, so each branch can have its own.
  std::vector<Stream> branches;
  size_t followed = 0;
  const auto fork = [&] {
    cudaStream_t stream = branches.emplace_back(NewStream()).get();
    Follow(stream, lane.stream);
    return stream;
  };
  const auto fork_after_branches = [&] {
    cudaStream_t stream = fork();
    for (; followed + 1 < branches.size(); ++followed) Follow(stream, branches[followed].get());
    return stream;
  };
  for (const Entry& entry : entries_) {
    if (entry.step) {
      Lane own = lane;
      if (entry.branch) own.stream = entry.after_branches ? fork_after_branches() : fork();
      entry.step(own);
      Check(cudaGetLastError());
    } else if (milestone) {
      milestone(fork_after_branches(), entry.milestone);
    }
  }
  for (; followed < branches.size(); ++followed) Follow(lane.stream, branches[followed].get());
}

}  // namespace halyard::cuda
