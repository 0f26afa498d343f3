// Makes the content of data files, for tests and benchmarks.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "data/image.h"
#include "data/numbers.h"

namespace halyard {

std::string Gzipped(absl::string_view bytes, int level = 6);

// Serialized tf.train.Features.
std::string BytesFeature(const std::vector<std::string>& values);
std::string FloatFeature(const std::vector<float>& values);
std::string IntFeature(const std::vector<int64_t>& values);

// Of features by name.
std::string TfExample(const std::vector<std::pair<std::string, std::string>>& features);

// With its length and checksums.
std::string TfRecord(absl::string_view record);

// `shape` is written as in Python: "(3, 2)".
std::string NpyHeader(absl::string_view dtype, absl::string_view shape, bool fortran_order = false);

template <typename T>
std::string Raw(const std::vector<T>& values) {
  return std::string(AsBytes(values.data(), values.size()));
}

// The image has 1 to 4 channels for PNG, and 1, 3 or 4 (CMYK) for JPEG.
std::string Png(const Image& image);
std::string Jpeg(const Image& image, int quality = 95);

// Every pixel is `colour`, which has a value for each channel.
Image PlainImage(ImageSize size, const std::vector<uint8_t>& colour);

}  // namespace halyard
