// Runs the real programs as a user would, each test in a folder and a home of its own.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/json.h"
#include "base/testing.h"

namespace halyard {

using Words = std::vector<std::string>;

// A running program. It is killed if it outlives this.
class Process {
 public:
  Process(const Path& program, const Words& words, const Path& folder, const Words& environment);
  ~Process();

  // The exit status, or 128 plus the signal. A program that takes minutes fails the test.
  int Wait();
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
  // Fails the test if any of its processes is left.
  ~EndToEnd() override;

  // `program` is "halyard", "chief", "ps" or "worker".
  std::unique_ptr<Process> Start(const std::string& program, const Words& words, const Words& environment = {});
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

  // From the job folder's roles.json, or 0.
  pid_t PidOf(const std::string& name, const std::string& role, int index) const;

  const Path folder_ = ScratchFolder();
};

// Holds a free port of the loopback address open.
Descriptor ListenOnAnyPort(int& port);

}  // namespace halyard
