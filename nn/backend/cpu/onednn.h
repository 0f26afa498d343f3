// Matrix products and convolutions. This is the only code that knows oneDNN's interface.
#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "nn/backend/cpu/precision.h"
#include "nn/backend/cpu/step_list.h"

namespace halyard::cpu {

// An order of an image's values that a convolution prefers. Null means the graph's own order.
struct ImageFormat;
using Format = std::shared_ptr<const ImageFormat>;

// A tensor as it lies in memory.
struct Stored {
  Place place;
  Format format;
  // With any padding, which is zero.
  int64_t floats = 0;
};

// The channels that lie together in an image stored as [example][channel block][y][x][channel], or 0 if `format` is
// not of that kind.
int ChannelBlock(const ImageFormat& format);

int ChannelsOf(const ImageFormat& format);

// The format of that kind with blocks of 8 or 16 channels.
Format BlockedFormat(int rows, int height, int width, int channels, int block);

// A tensor and the copies of it in other formats that steps have needed so far. The first is the original.
using Copies = std::vector<Stored>;

// c = a × b + bias, for each of `size.count` products.
struct PlacedProduct {
  op::Products size;
  Place a, b, bias;
  bool relu = false;
  Place c;
  // `b` serves many steps of one run, so it is put in the order that suits the product just once. `a` may change
  // between them.
  bool recurrent = false;
};

// Products' operands in other types or orders: by the original's place, the copy's bytes and the kind of its order.
using Conversions = std::map<std::tuple<Storage, int64_t, int64_t, size_t, int>, Place>;

// Adds steps to a list. Its methods throw what oneDNN throws; Guard turns that into a status.
class OneDnn {
 public:
  OneDnn(StepList& steps, CpuPrecision precision) : steps_(steps), rounds_(precision == CpuPrecision::kBfloat16) {}

  static bool HasBfloat16();

  bool rounds() const { return rounds_; }

  static absl::Status Guard(absl::FunctionRef<void()> build);

  // The copy in `format`, made now if there is none.
  Stored In(const Format& format, Copies& tensor);

  void Multiply(const PlacedProduct& product);

  // The first two return a new tensor in the format that suits them.
  Stored Conv(int rows, const Window& window, Copies& x, Place kernel, Place bias, bool relu);
  Stored ConvInputGradient(int rows, const Window& window, Copies& dy, Place kernel);
  void ConvKernelGradient(int rows, const Window& window, Copies& x, Copies& dy, Place dkernel, Place dbias);

 private:
  StepList& steps_;
  const bool rounds_;
  Conversions conversions_;
};

}  // namespace halyard::cpu
