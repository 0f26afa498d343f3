// The data that `predict` and `evaluate` are given on the command line.
#pragma once

#include "host/arguments.h"
#include "proto/source.pb.h"

namespace halyard {

inline constexpr char kSourceFlagsHelp[] =
    R"(  --checkpoint=best|last|STEP   default: the one that result.json reports
  --max_bad_records=N           how many bad records may be reported and passed over
  --format=NAME                 csv, tsv, tfrecord, npy, idx, cifar10 or images; default: by the first file's name,
                                or else that of the training data
  --skip_lines=N, --delimiter=C, --decimal=C, --encoding=NAME, --quotes=false
                                for a table, as in a job's csv source)";

// Those in kSourceFlagsHelp, and `more`.
Words WithSourceFlags(Words more);

// The files are all of `arguments` but the first, and --labels names those of an npy or idx source's labels.
absl::StatusOr<proto::Source> SourceFromArguments(const Arguments& arguments, const proto::Source& trained_on);

// Bad input if there are no files, but a flag that describes them.
absl::Status CheckNoSourceFlags(const Arguments& arguments);

absl::StatusOr<int64_t> MaxBadRecords(const Arguments& arguments, int64_t otherwise);

}  // namespace halyard
