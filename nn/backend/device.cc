#include "nn/backend/device.h"

#include "absl/strings/str_format.h"

namespace halyard {

absl::Status CheckFaults(const Faults& faults) {
  const auto text = [](const Fault& fault) { return absl::StrFormat("%.9g", fault.value); };
  if (faults.id.limit > 0) {
    return BadInput("the data holds the id ", text(faults.id), ", but the embedding that reads it has input_dim ",
                    faults.id.limit, ", so ids must be whole numbers from 0 to ", faults.id.limit - 1);
  }
  if (faults.label.limit == 0) return absl::OkStatus();
  if (faults.label.limit == 1) {
    return BadInput("the data holds the label ", text(faults.label),
                    ", but this cross-entropy needs labels from 0 to 1");
  }
  return BadInput("the data holds the label ", text(faults.label), ", but the model has ", faults.label.limit,
                  " outputs, so labels must be whole numbers from 0 to ", faults.label.limit - 1);
}

}  // namespace halyard
