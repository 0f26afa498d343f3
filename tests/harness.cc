#include "tests/harness.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>

#include "base/c_strings.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/random.h"
#include "storage/checkpoint_store.h"

namespace halyard {
namespace {

constexpr int kSide = 12;
constexpr int kClasses = 4;

constexpr char kJob[] = R"({
  "data": {
    "train": {"idx": {"images": "train-images", "labels": "train-labels"}},
    "validation": {"idx": {"images": "test-images", "labels": "test-labels"}}
  },
  "model": {
    "layers": [
      {"rescaling": {"scale": 0.004}},
      {"name": "edges", "conv2d": {"filters": 16, "kernel_size": 3, "activation": "relu"}},
      {"max_pooling2d": {}},
      {"flatten": {}},
      {"name": "hidden", "dense": {"units": 128, "activation": "relu"}},
      {"name": "drop", "dropout": {"rate": 0.2}},
      {"name": "output", "dense": {"units": 4, "activation": "softmax"}}
    ],
    "loss": "sparse_categorical_crossentropy",
    "metrics": ["accuracy"]
  },
  "optimizer": {"type": "adam", "learning_rate": 0.002},
  "training": {"epochs": 2, "batch_size": 32, "seed": 3},
  "topology": {"min_shard_bytes": 1, "threads_per_replica": 1, "gpus_per_worker": 0}
})";

std::string WriteCluster(const Path& folder, int ps, int workers, Json file,
                         const std::function<std::string()>& address) {
  for (const auto& [role, count] : {std::pair{"chief", 1}, {"ps", ps}, {"worker", workers}}) {
    for (int i = 0; i < count; ++i) file["cluster"][role].push_back(address());
  }
  const std::string name = "cluster-" + UniqueId().substr(0, 6) + ".json";
  WriteTestFile(folder / name, JsonText(file));
  return "--cluster=" + name;
}

}  // namespace

std::string IdxHeader(int type, const std::vector<int>& shape) {
  std::string header = {0, 0, static_cast<char>(type), static_cast<char>(shape.size())};
  for (const int size : shape) {
    const uint32_t big_endian = htonl(size);
    header.append(reinterpret_cast<const char*>(&big_endian), sizeof big_endian);
  }
  return header;
}

Process::Process(const Path& program, const Words& words, const Path& home, const Path& logs, const Words& environment)
    : log_(WriteTestFile(logs / UniqueId(), "")) {
  Words arguments = words;
  arguments.insert(arguments.begin(), program);
  Words variables = environment;
  variables.push_back("HOME=" + home.string());
  for (const char* name : {"LD_LIBRARY_PATH", "ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"}) {
    if (const char* value = std::getenv(name)) variables.push_back(absl::StrCat(name, "=", value));
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, home.c_str());
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log_.c_str(), O_WRONLY | O_APPEND, 0);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  if (posix_spawn(&pid_, program.c_str(), &actions, nullptr, CStrings(arguments).data(), CStrings(variables).data()) !=
      0) {
    ADD_FAILURE() << "cannot start " << program;
    status_ = 127;
  }
  posix_spawn_file_actions_destroy(&actions);
}

Process::~Process() {
  Signal(SIGKILL);
  Wait();
}

void Process::Signal(int signal) const {
  if (!status_) kill(pid_, signal);
}

bool Process::Running() {
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) != 0) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return !status_;
}

int Process::Wait() {
  for (const Stopwatch waited; Running(); SleepSeconds(0.002)) {
    if (waited.Seconds() < 240) continue;
    ADD_FAILURE() << "the program hangs:\n" << Output();
    Signal(SIGKILL);
  }
  return *status_;
}

Throttle::Throttle(pid_t pid)
    : thread_([pid](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          kill(pid, SIGSTOP);
          SleepSeconds(0.045);
          kill(pid, SIGCONT);
          SleepSeconds(0.005);
        }
      }) {}

int64_t MemoryOf(pid_t pid, const std::string& field) {
  const std::string status = ReadFile(absl::StrCat("/proc/", pid, "/status"), 1 << 16).value_or("");
  const size_t at = status.find(field + ":");
  return at == std::string::npos ? 0 : std::stoll(status.substr(at + field.size() + 1)) * 1024;
}

EndToEnd::EndToEnd() {
  // Neither divides by the batch.
  WriteData("train", 1001, 1);
  WriteData("test", 1100, 2);
  WriteTestFile(folder_ / "job.json", kJob);
}

EndToEnd::~EndToEnd() {
  const auto none_left = [&] {
    for (const auto& process : std::filesystem::directory_iterator("/proc")) {
      std::error_code unreadable;
      if (std::filesystem::read_symlink(process.path() / "cwd", unreadable) == folder_) return false;
    }
    return true;
  };
  EXPECT_TRUE(Eventually(none_left)) << "a process was left running";
  // A role that a sanitizer ends is restarted, so no exit status shows it.
  std::error_code none;
  for (const auto& log : std::filesystem::directory_iterator(folder_ / "logs", none)) {
    EXPECT_THAT(ReadTestFile(log.path()), testing::Not(testing::ContainsRegex("Sanitizer|runtime error")));
  }
}

// Noise, with the quarter of the image that the label names a little brighter.
void EndToEnd::WriteData(const std::string& name, int examples, int seed) {
  std::string images = IdxHeader(0x08, {examples, kSide, kSide});
  std::string labels = IdxHeader(0x08, {examples});
  for (int example = 0; example < examples; ++example) {
    const uint64_t key = RandomBits(seed, example);
    labels.push_back(key % kClasses);
    for (int pixel = 0; pixel < kSide * kSide; ++pixel) {
      const int quarter = pixel / kSide * 2 / kSide * 2 + pixel % kSide * 2 / kSide;
      images.push_back(RandomBits(key, pixel) % 180 + (quarter == labels.back() ? 60 : 0));
    }
  }
  WriteTestFile(folder_ / (name + "-images"), images);
  WriteTestFile(folder_ / (name + "-labels"), labels);
}

std::unique_ptr<Process> EndToEnd::Start(const std::string& program, const Words& words, const Words& environment,
                                         const std::optional<Path>& home) {
  const Path path = std::filesystem::absolute(program == "halyard" ? "tools" : program) / program;
  return std::make_unique<Process>(path, words, home.value_or(folder_), folder_ / "logs", environment);
}

Finished EndToEnd::Halyard(const Words& words) {
  const auto process = Start("halyard", words);
  return {process->Wait(), process->Output()};
}

Words EndToEnd::Job(const std::string& name, const Words& more) {
  Words words = {"run", "--job=job.json", "--job_dir=" + name};
  words.append_range(more);
  return words;
}

Json EndToEnd::Train(const std::string& name, const Words& more) {
  const Finished run = Halyard(Job(name, more));
  EXPECT_EQ(run.status, 0) << run.output;
  return ReadJsonFile(folder_ / name / "result.json").value_or(Json());
}

std::string EndToEnd::LocalCluster(int ps, int workers, const Json& more) {
  Json file = more;
  file["launch"] = "local";
  return WriteCluster(folder_, ps, workers, file, [] { return "localhost:0"; });
}

std::string EndToEnd::ExternalCluster(int ps, int workers, const Json& more) {
  std::vector<Descriptor> held;
  return WriteCluster(folder_, ps, workers, more, [&] {
    int port = 0;
    held.push_back(ListenOnAnyPort(port));
    return absl::StrCat("localhost:", port);
  });
}

bool EndToEnd::Eventually(const std::function<bool()>& holds) {
  for (const Stopwatch waited; waited.Seconds() < 60; SleepSeconds(0.005)) {
    if (holds()) return true;
  }
  return false;
}

bool EndToEnd::Says(const Process& process, const std::string& text) {
  const bool said = Eventually([&] { return process.Output().contains(text); });
  EXPECT_TRUE(said) << "expected \"" << text << "\" in:\n" << process.Output();
  return said;
}

int64_t EndToEnd::StepOf(const std::string& name) const {
  const std::vector<int64_t> saved = CheckpointStore(folder_ / name).Steps();
  const std::string log = ReadFile(folder_ / name / "metrics.jsonl", 1 << 30).value_or("");
  const std::string key = "\"step\":";
  const size_t at = log.rfind(key, log.rfind('\n'));
  return std::max<int64_t>(saved.empty() ? 0 : saved.back(),
                           at == std::string::npos ? 0 : std::strtoll(&log[at + key.size()], nullptr, 10));
}

bool EndToEnd::Reaches(const std::string& name, int64_t step) const {
  return Eventually([&] { return StepOf(name) >= step; });
}

void EndToEnd::ExpectUndisturbedSoFar(Process& chief, const std::string& name, int workers, const Words& settings) {
  chief.Signal(SIGTERM);
  ASSERT_EQ(chief.Wait(), 1) << chief.Output();
  const Json result = ReadJson(name + "/result.json");
  ASSERT_EQ(result["status"], "interrupted") << chief.Output();
  Words words = settings;
  words.insert(words.end(), {LocalCluster(1, 1), kEndless, absl::StrCat("training.slots=", workers),
                             "training.max_steps=" + JsonText(result["steps"]), "data.validation=null"});
  const std::string calm = "calm-" + UniqueId().substr(0, 6);
  EXPECT_EQ(Train(calm, words)["metrics"]["loss"], result["metrics"]["loss"]) << chief.Output();
  EXPECT_TRUE(Identical(calm, name)) << chief.Output();
}

pid_t EndToEnd::PidOf(const std::string& name, const std::string& role, int index) const {
  for (const Json& entry : ReadJsonFile(folder_ / name / "roles.json").value_or(Json::array())) {
    if (entry["role"] == role && entry["index"] == index) return entry["pid"];
  }
  return 0;
}

Descriptor ListenOnAnyPort(int& port) {
  Descriptor listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  for (int attempt = 0; attempt < 100; ++attempt) {
    // Below the ports that outgoing connections take, so that it is still free a moment after it is closed.
    port = 10000 + StableHash(UniqueId()) % 20000;
    sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0) break;
  }
  EXPECT_EQ(listen(listener.get(), 1), 0);
  return listener;
}

}  // namespace halyard
