// The life of one run of the user's own program. docs/commands.md has what the program sees.
#pragma once

#include "chief/runs/run.h"

namespace halyard {

// As Run, for a job with a command. The program's own failure is kAborted. If `objective` is not empty, the program
// must report it.
RunOutcome RunProgram(const ChiefContext& context, const proto::Job& job, const JobFolder& folder,
                      const std::string& prefix, const TrialTerms& terms, const std::string& objective);

// What the program saved on reaching that budget.
Path ProgramCheckpoint(const Path& job_folder, double budget);

// Tells a changed script from the one that a job folder was made with: it covers those of the command's first two words
// that name files.
std::string ProgramFingerprint(const proto::Program& program);

}  // namespace halyard
