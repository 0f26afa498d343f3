#pragma once

#include <functional>
#include <list>

#include "ps/client/parameter_client.h"
#include "worker/table_feed.h"

namespace halyard {

// Gets the tables' rows for one graph's batches from the shards, and gives their gradients back. Batches are known by
// number, so that one that was listed early, to fetch it ahead or while the shards updated, is not listed again.
class RowSource {
 public:
  // Fills `examples` with those of a batch: none if there is no such batch.
  using ExamplesOf = std::function<void(int64_t batch, std::vector<uint32_t>& examples)>;

  // The client and the memory behind `examples` outlive it.
  RowSource(ParameterClient& client, const Model& model, const Examples& examples, ExamplesOf examples_of);

  // Lists a batch's rows now. A fault in it shows in its Lookup.
  void Prepare(int64_t batch) { Listed(batch).IgnoreError(); }

  // Writes the batch's vectors after the client's variables. `later` is a batch that some replica will soon look up.
  absl::Status Lookup(int buffer, int64_t batch, int64_t later);

  // After the run that followed that Lookup.
  void StageGradients(int buffer);

 private:
  struct Entry {
    int64_t batch;
    RowBatch rows;
  };

  // It outlasts the next call.
  absl::StatusOr<const RowBatch*> Listed(int64_t batch);

  ParameterClient& client_;
  TableFeed feed_;
  const ExamplesOf examples_of_;
  std::vector<uint32_t> examples_;
  // The most recently used is last.
  std::list<Entry> listed_;
  const RowBatch* current_ = nullptr;
};

}  // namespace halyard
