#pragma once

#include <vector>

#include "base/status.h"
#include "data/image.h"
#include "proto/source.pb.h"
#include "tensor/examples.h"

namespace halyard {

// Resizes, pads, crops and flips the image in a row of features, as a pure function of the row and a key.
class Augmenter {
 public:
  // Bad input if `examples` has no image that `spec` could mean.
  static absl::StatusOr<Augmenter> Create(const proto::Augment& spec, const Examples& examples);

  // Writes all of `row` to `out`.
  void Apply(const char* row, uint64_t key, char* out);

 private:
  Augmenter(proto::Augment spec, Input input, int64_t row_bytes);

  const char* Resized(const char* image, ImageSize size);

  proto::Augment spec_;
  Input input_;
  int64_t row_bytes_;
  ImageSize size_;
  int channels_;
  int64_t pixel_bytes_;
  std::vector<char> resized_;
};

}  // namespace halyard
