#include "base/clock.h"
#include "tests/harness.h"

namespace halyard {
namespace {

using LateStart = EndToEnd;

TEST_F(LateStart, AWorkerAMinuteAfterTheRestIsAwaitedByName) {
  const std::string cluster = ExternalCluster(1, 2);
  std::vector<std::unique_ptr<Process>> roles;
  roles.push_back(Start("halyard", Job("out", {cluster})));
  roles.push_back(Start("ps", {cluster, "--index=0"}));
  roles.push_back(Start("worker", {cluster, "--index=0"}));
  SleepSeconds(60);
  EXPECT_THAT(roles[0]->Output(), testing::ContainsRegex("more for worker 1 at localhost:[0-9]+ \\(not started"));
  roles.push_back(Start("worker", {cluster, "--index=1"}));
  for (const auto& role : roles) EXPECT_EQ(role->Wait(), 0) << role->Output();
  Train("calm", {LocalCluster(1, 2)});
  EXPECT_TRUE(Identical("calm", "out"));
}

}  // namespace
}  // namespace halyard
