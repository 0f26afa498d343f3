// What each process of the user's own program is told.
#pragma once

#include "chief/runs/run.h"

namespace halyard {

struct ProgramMember {
  std::shared_ptr<HostHandle> host;
  // As in TF_CONFIG.
  std::string type;
  int index = 0;
  int port = 0;
  // For CUDA_VISIBLE_DEVICES; empty if it was given no GPU.
  std::vector<std::string> gpus;
};

// The first is the lead: its metrics and checkpoint count, and the run ends with it. That is worker 0 or, beside ps, a
// chief on its host, as TensorFlow's strategies expect.
std::vector<ProgramMember> MembersOf(const Placement& placement);

// The job's command, with its environment for one member.
proto::Program ProgramFor(const proto::Job& job, const TrialTerms& terms, double budget,
                          const std::vector<ProgramMember>& members, int index);

}  // namespace halyard
