#pragma once

#include "base/json.h"

namespace halyard {

// A metrics.jsonl as points [step, epoch, seconds, value] by metric, for at most `most_metrics`. A command's steps are
// its lines' numbers. A metric has at most about `most_points`: evenly spaced ones, and its last. Damaged lines are
// passed over, and a file that is missing has no metrics.
Json ReadCurves(const Path& file, size_t most_points, size_t most_metrics);

}  // namespace halyard
