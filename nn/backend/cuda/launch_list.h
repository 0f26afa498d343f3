#pragma once

#include <functional>
#include <vector>

#include "nn/backend/arena.h"
#include "nn/backend/cuda/kernels.h"
#include "nn/backend/cuda/runtime.h"

namespace halyard::cuda {

// Where an operand is. `at` is the arena's buffer or a position in a flat buffer, and -1 for an absent operand.
struct Operand {
  enum class Home { kArena, kVariables, kVariablesAsActivations, kGradients };
  Home home = Home::kArena;
  int64_t at = -1;

  bool exists() const { return at >= 0; }
};

// The memory of one lane, and how to launch into it.
struct Lane : Launch {
  std::byte* arena;
  const ArenaPlan* plan;
  float* variables;
  // The variables as bfloat16, if that is the activations' type.
  void* rounded;
  float* gradients;
  // Null if the graph has none.
  const float* class_weights;

  // Null for an absent operand.
  void* operator[](Operand operand) const;

  template <typename T = float>
  T* As(Operand operand) const {
    return static_cast<T*>((*this)[operand]);
  }
};

// A compiled graph, as launches to capture into a CUDA graph. Work that nothing later in the pass waits for, such as
// kernels' gradients, branches off, so that it fills the card while the small steps of the main line run.
class LaunchList {
 public:
  using Step = std::function<void(const Lane&)>;
  // Told on the main line, after which the branches so far finish the gradients from `from` on and the pass no longer
  // reads those variables. `stream` follows all of that.
  using Milestone = std::function<void(cudaStream_t stream, int64_t from)>;

  Operand NewBuffer(int64_t bytes) { return bytes == 0 ? Operand() : Operand{.at = plan_.Add(bytes)}; }
  // Starts as zeros, and no other step overwrites it.
  Operand NewLastingBuffer(int64_t bytes);

  // `uses` must name every buffer that the step touches.
  void Add(const std::vector<Operand>& uses, Step step);
  void AddBranch(const std::vector<Operand>& uses, Step step);
  // A branch that also follows all branches so far.
  void AddAfterBranches(const std::vector<Operand>& uses, Step step);
  void AddMilestone(int64_t from);

  // Call after the last Add. Returns the size of a lane's arena.
  int64_t Place() { return plan_.Place(); }

  // `lane.stream` is being captured. It follows every branch on return.
  void Capture(Lane lane, const Milestone& milestone) const;

 private:
  struct Entry {
    Step step;
    bool branch = false;
    bool after_branches = false;
    int64_t milestone = -1;
  };

  void Use(const std::vector<Operand>& uses, int step);

  ArenaPlan plan_;
  std::vector<Entry> entries_;
};

}  // namespace halyard::cuda
