#include "worker/row_source.h"

#include "base/phases.h"

namespace halyard {

RowSource::RowSource(ParameterClient& client, const Model& model, const Examples& examples, ExamplesOf examples_of)
    : client_(client),
      feed_(model, examples),
      examples_of_(std::move(examples_of)),
      listed_(2 * client.buffers() + 1, {-1, RowBatch(client.sharding().shards_size(), model.lookups.size())}) {}

absl::StatusOr<const RowBatch*> RowSource::Listed(int64_t batch) {
  auto entry = std::ranges::find(listed_, batch, &Entry::batch);
  if (entry == listed_.end()) {
    EnterPhase(Phase::kInput);
    entry = listed_.begin();
    entry->batch = -1;
    examples_of_(batch, examples_);
    RETURN_IF_ERROR(feed_.List(examples_, entry->rows));
    entry->batch = batch;
  }
  listed_.splice(listed_.end(), listed_, entry);
  return &entry->rows;
}

absl::Status RowSource::Lookup(int buffer, int64_t batch, int64_t later) {
  ASSIGN_OR_RETURN(current_, Listed(batch));
  // A fault in a later batch is reported in its own turn.
  const RowBatch* ahead = client_.wants_keys_ahead() ? Listed(later).value_or(nullptr) : nullptr;
  EnterPhase(Phase::kPull);
  ASSIGN_OR_RETURN(const std::span<const float* const> rows, client_.Lookup(buffer, *current_, ahead));
  EnterPhase(Phase::kCompute);
  feed_.Pool(*current_, rows, client_.mutable_variables());
  return absl::OkStatus();
}

void RowSource::StageGradients(int buffer) {
  client_.StageRows(buffer, *current_, /*as_looked_up=*/true,
                    [&](std::span<float* const> rows) { feed_.Spread(*current_, client_.gradients(buffer), rows); });
}

}  // namespace halyard
