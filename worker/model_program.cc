#include "worker/model_program.h"

#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "base/environment.h"
#include "base/json.h"
#include "base/process/subprocess.h"

namespace halyard {
namespace {

absl::StatusOr<std::vector<std::string>> ProgramWords() {
  const Json words = ParseJson(EnvironmentVariable("HALYARD_PROGRAM")).value_or(Json());
  if (!words.is_array() || words.empty() || !std::ranges::all_of(words, &Json::is_string)) {
    return BadInput("the job's model is computed by a program; start that program on this host, in place of halyard");
  }
  return words.get<std::vector<std::string>>();
}

absl::Status EndOf(int wait_status) {
  if (!WIFSIGNALED(wait_status)) {
    return Failure("its program exited with status ", WEXITSTATUS(wait_status), " before it reached its training loop");
  }
  if (WTERMSIG(wait_status) == SIGKILL) return Lost("its program was killed");
  return Failure("its program crashed (", strsignal(WTERMSIG(wait_status)), ")",
                 WTERMSIG(wait_status) == SIGSEGV ? "; note that the loop must not write to a parameter" : "");
}

}  // namespace

absl::StatusOr<std::shared_ptr<ModelProgram>> ModelProgram::Of(const std::string& worker) {
  static auto* const mutex = new std::mutex;
  static auto* const programs = new std::map<std::string, std::shared_ptr<ModelProgram>>;
  const std::lock_guard lock(*mutex);
  std::shared_ptr<ModelProgram>& program = (*programs)[worker];
  if (program && !program->ended()) return program;
  ASSIGN_OR_RETURN(std::vector<std::string> words, ProgramWords());
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    return SystemFailure("cannot start the model's program");
  return program = std::make_shared<ModelProgram>(std::move(words), Descriptor(ends[0]), Descriptor(ends[1]));
}

ModelProgram::ModelProgram(std::vector<std::string> words, Descriptor own_end, Descriptor its_end)
    : line_(std::move(own_end)), keeper_([this, words = std::move(words), its_end = std::move(its_end)]() mutable {
        Keep(std::move(words), std::move(its_end));
      }) {}

void ModelProgram::Keep(std::vector<std::string> words, Descriptor its_end) {
  const absl::StatusOr<std::unique_ptr<Subprocess>> process =
      Subprocess::Start({.words = std::move(words),
                         .settings = {{kProgramLineVariable, absl::StrCat(its_end.get())}},
                         .kind = Invocation::Kind::kServant,
                         .inherited = its_end.get()},
                        {}, {}, {});
  absl::Status end = Failure(process.status().message());
  its_end = Descriptor();
  std::jthread listener([this] {
    for (proto::Reply reply; line_.Receive(reply);) {
      const std::lock_guard lock(mutex_);
      replies_[reply.id()] = reply;
      changed_.notify_all();
    }
  });
  bool exited = false;
  if (process.ok()) {
    const int wait_status = (*process)->Wait();
    end = EndOf(wait_status);
    exited = WIFEXITED(wait_status);
  }
  // A child of the program may hold its end open.
  line_.Close();
  listener.join();
  const std::lock_guard lock(mutex_);
  end_ = exited && replies_.contains(0) ? Failure(replies_[0].outcome().message()) : end;
  changed_.notify_all();
}

bool ModelProgram::ended() {
  const std::lock_guard lock(mutex_);
  return end_.has_value();
}

int64_t ModelProgram::Send(proto::ProgramOrder order) {
  std::unique_lock lock(mutex_);
  order.set_id(++last_id_);
  lock.unlock();
  line_.Send(order);
  return order.id();
}

absl::StatusOr<proto::Reply> ModelProgram::Await(int64_t id, const std::atomic<bool>& cancelled) {
  std::unique_lock lock(mutex_);
  while (!replies_.contains(id)) {
    if (end_) return *end_;
    if (cancelled) return Lost("the topology is closed");
    changed_.wait_for(lock, std::chrono::milliseconds(20));
  }
  return std::move(replies_.extract(id).mapped());
}

}  // namespace halyard
