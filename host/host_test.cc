#include <future>

#include "base/clock.h"
#include "base/testing.h"
#include "host/task_table.h"
#include "rpc/outcome.h"

namespace halyard {
namespace {

TEST(TaskTable, RunsNoProgramWithoutACredential) {
  ShardServer shards;
  DataCache data({"localhost", 0}, {});
  std::promise<absl::Status> answer;
  TaskTable tasks({.shards = &shards}, data,
                  [&](const proto::Reply& reply) { answer.set_value(FromOutcome(reply.outcome())); });
  proto::Command command;
  command.mutable_program()->set_prepare(true);
  tasks.Execute(command);
  EXPECT_TRUE(absl::IsPermissionDenied(answer.get_future().get()));
}

TEST(ProgramTask, LeavesNoScratchFolderIfItsHostIsKilledBeforeTheProgramStarts) {
  const Path scratch = ScratchFolder();
  const auto prepare_and_die = [&] {
    setenv("TMPDIR", scratch.c_str(), /*replace=*/1);
    ProgramTask task;
    proto::ProgramCommand command;
    command.set_prepare(true);
    proto::ProgramReply reply;
    if (task.Execute(command, reply).ok() && !std::filesystem::is_empty(scratch)) raise(SIGKILL);
  };
  EXPECT_EXIT(prepare_and_die(), testing::KilledBySignal(SIGKILL), "");
  for (int i = 0; i < 3000 && !std::filesystem::is_empty(scratch); ++i) SleepSeconds(0.01);
  EXPECT_TRUE(std::filesystem::is_empty(scratch));
}

}  // namespace
}  // namespace halyard
