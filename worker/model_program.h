#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <optional>
#include <thread>

#include "proto/control.pb.h"
#include "worker/program_line.h"

namespace halyard {

// The process of the user's program that serves one worker: $HALYARD_PROGRAM, a JSON list of words. It takes seconds to
// start, so it serves one replica after another, until it or this process ends. Thread-safe.
class ModelProgram {
 public:
  // That worker's, started now unless it is running.
  static absl::StatusOr<std::shared_ptr<ModelProgram>> Of(const std::string& worker);

  ModelProgram(std::vector<std::string> words, Descriptor own_end, Descriptor its_end);

  // Returns the order's id.
  int64_t Send(proto::ProgramOrder order);

  // kUnavailable if `cancelled` is set, or if the program was killed.
  absl::StatusOr<proto::Reply> Await(int64_t id, const std::atomic<bool>& cancelled);

 private:
  void Keep(std::vector<std::string> words, Descriptor its_end);
  bool ended();

  ProgramLine line_;
  std::mutex mutex_;
  std::condition_variable changed_;
  int64_t last_id_ = 0;
  // Those that nobody has taken yet, by id. A last word of the program's has id 0.
  std::map<int64_t, proto::Reply> replies_;
  std::optional<absl::Status> end_;
  // The program is killed when the thread that started it ends.
  std::jthread keeper_;
};

}  // namespace halyard
