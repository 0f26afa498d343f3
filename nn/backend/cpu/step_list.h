#pragma once

#include <functional>
#include <initializer_list>
#include <vector>

#include "nn/backend/arena.h"
#include "nn/backend/device.h"
#include "tensor/memory.h"

namespace halyard::cpu {

// Where some floats are: in the arena, or in the flat buffer of variables or gradients.
struct Place {
  Storage storage = Storage::kActivation;
  // The arena's buffer, or a position in the flat buffer; -1 for an absent operand.
  int64_t at = -1;
  // Floats to pass over from there.
  int64_t skip = 0;

  bool exists() const { return at >= 0; }
  bool operator==(const Place&) const = default;
};

// What a step sees of the run that it is part of.
struct Frame {
  const Batch& batch;
  const float* variables;
  float* gradients;
  GradientsReady ready;
  const Mapping& arena;
  const ArenaPlan& plan;
  Score& score;
  // Loops on several threads set it through Fail.
  mutable absl::Status status;

  void Fail(const absl::Status& failure) const;

  // Null for an absent operand. Variables are for reading only.
  float* operator[](Place place) const;
};

// A CPU program: closures that run in order over one arena, on a fixed number of threads.
class StepList : public Program {
 public:
  explicit StepList(int threads) : threads_(threads) {}

  int threads() const { return threads_; }

  Place NewBuffer(int64_t bytes) { return {Storage::kActivation, plan_.Add(bytes)}; }

  // `uses` must name every buffer that the step touches.
  void Add(const std::vector<Place>& uses, std::function<void(Frame&)> step);

  // A step that calls `body` on parts of [0, count), which take about `floats` values of work in all.
  void AddLoop(const std::vector<Place>& uses, int64_t count, int64_t floats,
               std::function<void(const Frame&, int64_t begin, int64_t end)> body);

  // The same with one part for each thread, which may then have scratch memory of its own.
  void AddParts(const std::vector<Place>& uses, int64_t floats, std::function<void(const Frame&, int part)> body);

  // Call after the last Add.
  absl::Status Allocate();

  // Sets up the calling thread. Creating a oneDNN primitive needs it too.
  void EnterThread() const;

  absl::Status Run(const Batch& batch, const float* variables, float* gradients, GradientsReady ready,
                   Score& score) override;

 private:
  int threads_;
  ArenaPlan plan_;
  Mapping arena_;
  std::vector<std::function<void(Frame&)>> steps_;
};

}  // namespace halyard::cpu
