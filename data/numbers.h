// Binary numbers of the types that files hold, in this machine's byte order and with any alignment.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "absl/strings/string_view.h"
#include "proto/source.pb.h"

namespace halyard {

static_assert(std::endian::native == std::endian::little, "the readers take little-endian files as they are");

using NumberType = proto::ArrayInput::Type;

constexpr int BytesOf(NumberType type) {
  constexpr int kBytes[] = {1, 1, 2, 2, 4, 4, 8, 8, 2, 4, 8};
  static_assert(std::size(kBytes) == proto::ArrayInput::Type_ARRAYSIZE);
  return kBytes[type];
}

template <typename T>
T Load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <typename T>
absl::string_view AsBytes(const T* values, size_t count) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

inline float FromFloat16(uint16_t bits) {
  const int exponent = bits >> 10 & 0x1f;
  const int fraction = bits & 0x3ff;
  const float special = fraction == 0 ? INFINITY : NAN;
  const float size =
      exponent == 0x1f ? special : std::ldexp(exponent == 0 ? 2.0F * fraction : 1024.0F + fraction, exponent - 25);
  return (bits & 0x8000) != 0 ? -size : size;
}

// Calls visit(index, value) for each number, with `value` of the number's own type; float for float16.
template <typename Visitor>
void ForEachNumber(NumberType type, absl::string_view bytes, Visitor visit) {
  const auto each = [&]<typename T>(T, auto widen) {
    const int64_t count = bytes.size() / sizeof(T);
    for (int64_t i = 0; i < count; ++i) visit(i, widen(Load<T>(bytes.data() + i * sizeof(T))));
  };
  const auto same = [](auto value) { return value; };
  // NOLINTBEGIN(bugprone-branch-clone): they differ in their types.
  switch (type) {
    case proto::ArrayInput::uint8:
      return each(uint8_t{}, same);
    case proto::ArrayInput::int8:
      return each(int8_t{}, same);
    case proto::ArrayInput::uint16:
      return each(uint16_t{}, same);
    case proto::ArrayInput::int16:
      return each(int16_t{}, same);
    case proto::ArrayInput::uint32:
      return each(uint32_t{}, same);
    case proto::ArrayInput::int32:
      return each(int32_t{}, same);
    case proto::ArrayInput::uint64:
      return each(uint64_t{}, same);
    case proto::ArrayInput::int64:
      return each(int64_t{}, same);
    case proto::ArrayInput::float16:
      return each(uint16_t{}, FromFloat16);
    case proto::ArrayInput::float32:
      return each(float{}, same);
    case proto::ArrayInput::float64:
      return each(double{}, same);
  }
  // NOLINTEND(bugprone-branch-clone)
}

}  // namespace halyard
