// A decoded data set is one file with no name: its rows of features, and then its rows of labels. It is in shared
// memory if it fits and on disk if not. Either way it is decoded once on a machine, and mapped by all that read it.
#pragma once

#include <span>

#include "data/spool.h"
#include "proto/data.pb.h"
#include "tensor/examples.h"
#include "tensor/layout.h"
#include "tensor/memory.h"

namespace halyard {

// Immutable, and safe on any thread.
class Dataset {
 public:
  // `content` is all of its bytes. This sets the fingerprint.
  static absl::StatusOr<Dataset> FromSpool(proto::DatasetInfo info, Spool content);

  // Another process's data set.
  static absl::StatusOr<Dataset> View(const proto::DatasetInfo& info, Descriptor file);

  const proto::DatasetInfo& info() const { return info_; }
  const Descriptor& descriptor() const { return file_; }
  bool in_memory() const { return in_memory_; }
  Examples examples() const;

  // Hands all of its bytes to `send` in order, in flat memory.
  absl::Status ForEachPiece(int64_t piece_bytes, const ByteSink& send) const;

  // For one on disk. Prefetch has the kernel start to read these examples. HoldOnly waits for those of `runs`, which
  // are in order, and lets go of all others; they can still be read, more slowly.
  void Prefetch(Range rows) const;
  void HoldOnly(std::span<const Range> runs) const;

 private:
  proto::DatasetInfo info_;
  Descriptor file_;
  bool in_memory_ = true;
  Mapping view_;
};

class DatasetWriter {
 public:
  static absl::StatusOr<DatasetWriter> Create(MemoryBudget& budget);

  absl::Status Add(absl::string_view features, std::span<const float> labels);
  int64_t count() const { return count_; }

  // `form` describes the rows that were added.
  absl::StatusOr<Dataset> Finish(const Examples& form) &&;

 private:
  DatasetWriter(Spool features, Spool labels) : features_(std::move(features)), labels_(std::move(labels)) {}

  Spool features_;
  Spool labels_;
  int64_t count_ = 0;
};

// Whether a data set was ever made with this very description, as far as its fingerprint can tell.
bool IsIntact(const proto::DatasetInfo& info);

// The count, shapes and types alone.
Examples ExamplesLike(const proto::DatasetInfo& info);

int64_t TotalBytes(const proto::DatasetInfo& info);

// Of one example's features and labels.
inline int64_t ExampleBytes(const proto::DatasetInfo& info) {
  return info.row_bytes() + info.label_width() * sizeof(float);
}

}  // namespace halyard
