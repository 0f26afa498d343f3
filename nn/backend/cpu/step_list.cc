#include "nn/backend/cpu/step_list.h"

#include "base/machine.h"

// From libgomp. Its header is GCC's own, which the linter cannot read.
extern "C" void omp_set_num_threads(int threads);

namespace halyard::cpu {

float* Frame::operator[](Place place) const {
  if (!place.exists()) return nullptr;
  if (place.storage == Storage::kActivation) return arena.data<float>(plan.offset(place.at)) + place.skip;
  return (place.storage == Storage::kGradient ? gradients : const_cast<float*>(variables)) + place.at + place.skip;
}

void Frame::Fail(const absl::Status& failure) const {
#pragma omp critical
  status.Update(failure);
}

void StepList::Add(const std::vector<Place>& uses, std::function<void(Frame&)> step) {
  for (const Place place : uses) {
    if (place.exists() && place.storage == Storage::kActivation) plan_.Use(place.at, steps_.size());
  }
  steps_.push_back(std::move(step));
}

void StepList::AddLoop(const std::vector<Place>& uses, int64_t count, int64_t floats,
                       std::function<void(const Frame&, int64_t, int64_t)> body) {
  constexpr int64_t kFloatsWorthThreads = 32768;
  if (threads_ == 1 || floats < kFloatsWorthThreads) {
    Add(uses, [count, body = std::move(body)](const Frame& frame) { body(frame, 0, count); });
    return;
  }
  Add(uses, [count, parts = threads_, body = std::move(body)](const Frame& frame) {
#pragma omp parallel for schedule(static)
    for (int part = 0; part < parts; ++part) body(frame, count * part / parts, count * (part + 1) / parts);
  });
}

void StepList::AddParts(const std::vector<Place>& uses, int64_t floats, std::function<void(const Frame&, int)> body) {
  AddLoop(uses, threads_, floats, [body = std::move(body)](const Frame& frame, int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) body(frame, part);
  });
}

absl::Status StepList::Allocate() {
  ASSIGN_OR_RETURN(arena_, Mapping::Allocate(plan_.Place()));
  // Its pages come now, so that the first step is as quick as the others.
  constexpr int64_t kSmallestPage = 4096;
  for (int64_t at = 0; at < arena_.bytes(); at += kSmallestPage) *arena_.data(at) = {};
  return absl::OkStatus();
}

void StepList::EnterThread() const {
  // OpenMP's threads are started from this one, and inherit its floating-point mode.
  FlushDenormals();
  omp_set_num_threads(threads_);
}

absl::Status StepList::Run(const Batch& batch, const float* variables, float* gradients, GradientsReady ready,
                           Score& score) {
  EnterThread();
  Frame frame = {batch, variables, gradients, ready, arena_, plan_, score};
  for (const auto& step : steps_) step(frame);
  return frame.status;
}

}  // namespace halyard::cpu
