#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "base/phases.h"
#include "data/order.h"
#include "optim/torch_rules.h"
#include "python/client/slot_rows.h"
#include "worker/lease_walk.h"
#include "worker/program_line.h"

namespace halyard {

// What the program is to compute next. python/halyard/torch/_client.py mirrors it.
struct SlotOfWork {
  // When it changes, so have the addresses of the variables, and the old ones are gone.
  int64_t connection;
  const float* variables;
  float* gradients;
  const uint32_t* examples;
  int64_t count;
  int64_t step;
  int64_t epoch;
  // Its share of the batch's examples.
  double share;
  // For whatever it draws at random.
  uint64_t seed;
  int32_t threads;
};

// A program's side of its worker's line: it follows the worker's orders, and is a client of the shards. Whatever goes
// wrong with a lease is the worker's to hear of; the program only sees the next slot, which may be of an earlier step.
// The process ends with the line.
class Session {
 public:
  explicit Session(Descriptor line);

  // Commits what is finished, and waits for a slot.
  SlotOfWork Next();

  // Where a variable lies in the flat buffers, and its place in the layout.
  int VariableNamed(absl::string_view name) const;
  Range RangeOf(int variable) const { return layout_.range(variable); }

  // One of the external model's, or empty.
  const char* Setting(const std::string& name) const;

  // Writes each id's row. After a failure they are zeros, and the slot counts for nothing.
  void Lookup(int variable, std::span<const int64_t> ids, float* rows);
  // Both stay as they are until Finish.
  void AddRowGradients(int variable, std::span<const int64_t> ids, const float* gradients);

  // The slot's gradients are written. `group_of` has a number for each variable: negative if it has no gradient.
  void Finish(double mean_loss, const TorchGroup* groups, const int32_t* group_of);

  // Tells the worker what to say if the program exits from now on.
  void SayLastWord(absl::string_view message);

 private:
  void Listen();
  proto::ProgramOrder TakeOrder();
  absl::Status Connect(const proto::ProgramOrder& order);
  void Answer(int64_t id, const absl::Status& status);
  SlotOfWork Describe();

  ProgramLine line_;
  proto::Command::CreateReplica spec_;
  Layout layout_;
  std::optional<DataSchedule> schedule_;
  std::optional<ExampleOrder> order_;
  std::optional<SlotRows> rows_;
  std::vector<uint32_t> examples_;

  // Of the lease at hand.
  std::optional<LeaseWalk> walk_;
  std::optional<PhaseClock> clock_;
  int64_t lease_id_ = 0;
  absl::Status lease_status_;

  // Guards these against the listener, which cancels.
  std::mutex mutex_;
  std::condition_variable ordered_;
  std::deque<proto::ProgramOrder> orders_;
  std::unique_ptr<ParameterClient> client_;
  int64_t connection_ = 0;
  int64_t cancelled_up_to_ = 0;

  std::jthread listener_;
};

}  // namespace halyard
