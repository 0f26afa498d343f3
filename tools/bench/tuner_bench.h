// What the tuner's benchmarks share: a study of the unit cube, with the product's own defaults.
#pragma once

#include "absl/strings/str_format.h"
#include "job/job.h"
#include "tuner/tuner.h"

namespace halyard {

// `more` is merged into the job.
inline Tuner TunerOfCube(int dimensions, int seed, const Json& more) {
  Json job = {{"command", {"none"}}, {"tune", {{"objective", "loss"}, {"seed", seed}}}};
  for (int i = 0; i < dimensions; ++i)
    job["tune"]["space"][absl::StrFormat("x%03d", i)]["uniform"] = {{"min", 0}, {"max", 1}};
  job.merge_patch(more);
  return Tuner::Create(ParseJob(job, "/").value()).value();
}

}  // namespace halyard
