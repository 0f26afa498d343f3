#include "host/discovery/ranks.h"

#include <map>

#include "base/testing.h"

namespace halyard {
namespace {

absl::StatusOr<std::optional<Rank>> RankUnder(const std::map<std::string, std::string>& environment) {
  for (const auto& [name, value] : environment) setenv(name.c_str(), value.c_str(), /*replace=*/1);
  absl::StatusOr<std::optional<Rank>> rank = RankFromEnvironment();
  for (const auto& [name, value] : environment) unsetenv(name.c_str());
  return rank;
}

TEST(Ranks, OneProcessIsNoRankHoweverLargeItsAllocation) {
  EXPECT_FALSE(RankUnder({}).value());
  EXPECT_FALSE(RankUnder({{"SLURM_NTASKS", "5"}, {"SLURM_PROCID", "0"}}).value());
  EXPECT_FALSE(RankUnder({{"SLURM_STEP_NUM_TASKS", "1"}, {"SLURM_PROCID", "0"}}).value());
  EXPECT_FALSE(RankUnder({{"SLURM_STEP_NUM_TASKS", "5"}, {"SLURM_PROCID", "0"}, {"SLURM_PTY_PORT", "1"}}).value());
}

TEST(Ranks, MpirunWithinASlurmJobCountsItsOwn) {
  const Rank rank = RankUnder({{"SLURM_STEP_NUM_TASKS", "2"},
                               {"SLURM_PROCID", "1"},
                               {"OMPI_COMM_WORLD_SIZE", "6"},
                               {"OMPI_COMM_WORLD_RANK", "4"}})
                        .value()
                        .value();
  EXPECT_EQ(std::pair(rank.index, rank.count), std::pair(4, 6));
  EXPECT_REFUSED(RankUnder({{"OMPI_COMM_WORLD_SIZE", "2"}, {"OMPI_COMM_WORLD_RANK", "2"}}), "OMPI_COMM_WORLD_RANK");
}

TEST(Ranks, TheFirstOfSlurmsNodesKeepsItsZeros) {
  EXPECT_EQ(FirstNode("n[08-10,12],m5").value(), "n08");
  EXPECT_EQ(FirstNode("login,n[1-2]").value(), "login");
  EXPECT_EQ(FirstNode("rack[3,5]-gpu[007-009].site").value(), "rack3-gpu007.site");
  for (const char* list : {"n[1-2", "n[]", "n["}) EXPECT_REFUSED(FirstNode(list), "not a list of nodes");
  EXPECT_REFUSED(FirstNode(""), "HALYARD_CHIEF");
}

}  // namespace
}  // namespace halyard
