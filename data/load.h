// Reads a job's sources into data sets, and learns vocabularies and statistics from the training part on the way.
#pragma once

#include <functional>
#include <optional>

#include "data/dataset.h"
#include "data/label_range.h"
#include "proto/source.pb.h"

namespace halyard {

struct LoadedData {
  Dataset train;
  std::optional<Dataset> validation;
  std::optional<Dataset> test;
  proto::Preparation preparation;
  // Over all three.
  LabelRange label_range;
  int64_t bad_records = 0;
  // On held-out values that the training data lacks.
  std::vector<std::string> notes;

  // Those that there are.
  std::vector<const Dataset*> sets() const;
};

struct LoadOptions {
  // Asked often. Its error ends the reading.
  std::function<absl::Status()> check_cancelled = absl::OkStatus;
  // Prints neither bad records nor progress.
  bool quiet = false;
};

// `data` has its defaults. The same files give the same bytes on every machine.
absl::StatusOr<LoadedData> LoadData(const proto::Data& data, const LoadOptions& options = {});

// Only data.test or data.validation, given what an earlier LoadData learnt.
absl::StatusOr<Dataset> LoadHeldOut(const proto::Data& data, bool test, const proto::Preparation& preparation,
                                    const LoadOptions& options = {});

// On this machine.
MemoryBudget MemoryBudgetFor(const proto::Data& data);

}  // namespace halyard
