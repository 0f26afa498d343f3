// Data sets in memory. One is decoded once on a machine, into a segment that all of its workers and trials read.
#pragma once

#include <optional>
#include <span>

#include "proto/data.pb.h"
#include "tensor/examples.h"
#include "tensor/memory.h"

namespace halyard {

// Immutable once filled.
class Dataset {
 public:
  // Zeros, for the caller to fill through bytes() and then Seal.
  static absl::StatusOr<Dataset> Allocate(const proto::DatasetInfo& info);

  // Another process's data set.
  static absl::StatusOr<Dataset> View(const proto::DatasetInfo& info, Descriptor segment);

  // Computes the fingerprint.
  void Seal();

  const proto::DatasetInfo& info() const { return info_; }
  const Descriptor& descriptor() const { return segment_ ? segment_->descriptor() : viewed_descriptor_; }
  Examples examples() const;

  // The labels and then the features.
  std::span<char> bytes() const;
  float* labels() const { return reinterpret_cast<float*>(bytes().data()); }
  char* features() const;

 private:
  proto::DatasetInfo info_;
  std::optional<Segment> segment_;
  Descriptor viewed_descriptor_;
  Mapping view_;
};

// The shape and types alone.
Examples ExamplesLike(const proto::DatasetInfo& info);

// Bad input, naming the first example whose label is not a whole number from 0 to classes - 1.
absl::Status CheckClassNumbers(const Examples& examples, int classes);

}  // namespace halyard
