// Runs the real programs as a user would, each test in a folder and a home of its own.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "base/json.h"
#include "base/testing.h"

namespace halyard {

using Words = std::vector<std::string>;

// A running program. It is killed if it outlives this.
class Process {
 public:
  // It runs in `home`, and its output goes to a new file in `logs`.
  Process(const Path& program, const Words& words, const Path& home, const Path& logs, const Words& environment);
  ~Process();

  // The exit status, or 128 plus the signal. A program that takes minutes fails the test.
  int Wait();
  bool Running();
  void Signal(int signal) const;
  pid_t pid() const { return pid_; }

  // Both streams, so far.
  std::string Output() const { return ReadTestFile(log_); }

 private:
  Path log_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

struct Finished {
  int status;
  std::string output;
};

class EndToEnd : public testing::Test {
 protected:
  // Writes a small image data set that can be learnt, and job.json, a convnet with dropout that trains on it.
  EndToEnd();
  // Fails the test if any of its processes is left, or a sanitizer has objected to one.
  ~EndToEnd() override;

  // `program` is "halyard", "chief", "ps" or "worker".
  std::unique_ptr<Process> Start(const std::string& program, const Words& words, const Words& environment = {},
                                 const std::optional<Path>& home = std::nullopt);
  Finished Halyard(const Words& words);

  // The words that run job.json in the job folder `name`.
  static Words Job(const std::string& name, const Words& more = {});

  // Runs job.json, expects it to succeed, and returns its result.
  Json Train(const std::string& name, const Words& more = {});

  bool Identical(const std::string& a, const std::string& b) { return Halyard({"ckpt", "diff", a, b}).status == 0; }

  Json ReadJson(const std::string& file) const { return ReadJsonFile(folder_ / file).value(); }

  // Each writes a cluster file and returns the flag that names it. Hosts that are started by hand get free ports.
  std::string LocalCluster(int ps, int workers, const Json& more = Json::object());
  std::string ExternalCluster(int ps, int workers, const Json& more = Json::object());

  // Writes NAME-images and NAME-labels.
  void WriteData(const std::string& name, int examples, int seed);

  // Polls for up to a minute.
  static bool Eventually(const std::function<bool()>& holds);

  static bool Says(const Process& process, const std::string& text);

  // The last step in the job folder's metrics.jsonl or checkpoints, or 0.
  int64_t StepOf(const std::string& name) const;
  bool Reaches(const std::string& name, int64_t step) const;
  bool Advances(const std::string& name) const { return Reaches(name, StepOf(name) + 1); }

  // Interrupts a job that has no end of its own, and expects the bits and metrics of an undisturbed run of as many
  // steps. `settings` are the job's, but for the cluster, and `workers` were in its cluster.
  void ExpectUndisturbedSoFar(Process& chief, const std::string& name, int workers, const Words& settings = {});

  // From the job folder's roles.json, or 0.
  pid_t PidOf(const std::string& name, const std::string& role, int index) const;

  const Path folder_ = ScratchFolder();
};

std::string IdxHeader(int type, const std::vector<int>& shape);

// A setting for a job that runs until it is interrupted.
inline constexpr char kEndless[] = "training.epochs=1000000";

// Keeps a process stopped nine tenths of the time, for as long as this lives.
class Throttle {
 public:
  explicit Throttle(pid_t pid);

 private:
  std::jthread thread_;
};

// A figure of /proc/<pid>/status, such as "VmRSS", in bytes; 0 if the process is gone.
int64_t MemoryOf(pid_t pid, const std::string& field);

// Holds a free port of the loopback address open.
Descriptor ListenOnAnyPort(int& port);

}  // namespace halyard
