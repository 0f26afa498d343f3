#pragma once

#include <string>
#include <vector>

#include "proto/job.pb.h"

namespace halyard {

// Whether a job may take over the work of one stored in a job folder.
struct JobDifference {
  // "path: stored -> given", for each field that makes it another job.
  std::vector<std::string> conflicts;
  bool larger_budget = false;
};

// Topology, checkpoint policy and where the data lies make no difference; the data's content does.
JobDifference CompareJobs(const proto::Job& stored, const proto::Job& given, bool same_data);

// Copies to `given` the defaults that were fixed when `stored` first started, and that its results depend on.
void InheritDefaults(const proto::Job& stored, proto::Job& given);

}  // namespace halyard
