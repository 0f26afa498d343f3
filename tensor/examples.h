#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tensor/shape.h"

namespace halyard {

// A kKey is a Key of tensor/key.h.
enum class ElementType { kFloat32, kUint8, kInt32, kKey };

constexpr int64_t ElementAlignment(ElementType type) { return type == ElementType::kUint8 ? 1 : 4; }
constexpr int64_t ElementBytes(ElementType type) { return type == ElementType::kKey ? 12 : ElementAlignment(type); }

// A named part of an example's row of features.
struct Input {
  std::string name;
  Shape shape;
  ElementType type = ElementType::kFloat32;
  // In bytes from the row's start; a multiple of the element's alignment, as is the row's length.
  int64_t offset = 0;
  // If not 0, the values are ids from 0 to one less than this.
  int64_t id_count = 0;

  int64_t bytes() const { return ElementCount(shape) * ElementBytes(type); }
};

// A borrowed view of a data set in memory: one row of features and one of labels for each example.
struct Examples {
  int64_t count = 0;
  std::vector<Input> inputs;
  int64_t row_bytes = 0;
  const void* features = nullptr;
  int64_t label_width = 1;
  const float* labels = nullptr;
  // Unless empty, it names the content, so that a device can keep one copy for all programs.
  std::string identity;
  // The rows are rewritten between runs, so a device reads a batch's when it is given that batch, and keeps no copy.
  bool changes = false;

  // With one input, and no rows yet.
  static Examples Of(Shape shape, ElementType type = ElementType::kFloat32) {
    const Input input = {"input", std::move(shape), type};
    return {.inputs = {input}, .row_bytes = input.bytes()};
  }
};

}  // namespace halyard
