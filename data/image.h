// Decodes JPEG and PNG.
#pragma once

#include <cstdint>
#include <vector>

#include "base/files.h"

namespace halyard {

inline constexpr int64_t kMaxImageFileBytes = 64 << 20;
inline constexpr int64_t kMaxImagePixels = 64 << 20;

struct ImageSize {
  int height = 0;
  int width = 0;

  int64_t pixels() const { return int64_t{height} * width; }
  bool operator==(const ImageSize&) const = default;
};

struct Image {
  ImageSize size;
  // Row by row, with each pixel's channels together.
  std::vector<uint8_t> values;
};

// To grey for 1 channel and to RGB for 3; transparency is dropped. Unless `enough` is empty, a JPEG may come out at a
// half, a quarter or an eighth of its size, no smaller than that, which is several times faster. An error is a
// BadRecord. Thread-safe.
absl::StatusOr<Image> DecodeImage(absl::string_view bytes, int channels, ImageSize enough = {});

// True also for formats that cannot be decoded, so that those are reported and not passed over.
bool IsNamedLikeAnImage(const Path& path);

}  // namespace halyard
