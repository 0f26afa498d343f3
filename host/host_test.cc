#include <future>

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

}  // namespace
}  // namespace halyard
