#pragma once

#include "chief/run.h"
#include "tuner/tuner.h"

namespace halyard {

// Runs the tuner's trials side by side, each as a Run in trials/<id>/, and then writes best/ and the result. A
// trial that diverges or whose model does not fit fails alone. The job must be sized.
RunOutcome RunStudy(const ChiefContext& context, const proto::Job& job, Tuner tuner, const JobFolder& folder);

}  // namespace halyard
