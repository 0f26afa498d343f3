#pragma once

#include <cstdint>

#include "tensor/shape.h"

namespace halyard {

enum class ElementType { kFloat32, kUint8 };

constexpr int64_t ElementBytes(ElementType type) { return type == ElementType::kUint8 ? 1 : 4; }

// A borrowed view of a data set in memory: one row of features and one of labels for each example.
struct Examples {
  int64_t count = 0;
  Shape feature_shape;
  ElementType feature_type = ElementType::kFloat32;
  const void* features = nullptr;
  int64_t label_width = 1;
  const float* labels = nullptr;
  // Unless empty, it names the content, so that a device can keep one copy for all programs.
  std::string identity;
};

}  // namespace halyard
