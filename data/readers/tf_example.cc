#include "data/readers/tf_example.h"

namespace halyard {
namespace {

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// The choices of a Feature, by field number.
enum ListKind { kBytesList = 1, kFloatList = 2, kInt64List = 3 };

[[gnu::always_inline]] inline bool TakeVarint(absl::string_view& bytes, uint64_t& value) {
  value = 0;
  for (int shift = 0; shift < 70 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes[0]);
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

// Calls visit(field number, wire type, content) for each field of a message. False if it is malformed or `visit`
// says so.
template <typename Visitor>
[[gnu::always_inline]] inline bool ForEachField(absl::string_view message, Visitor visit) {
  while (!message.empty()) {
    uint64_t tag = 0;
    uint64_t length = 0;
    if (!TakeVarint(message, tag) || tag < 8) return false;
    const uint64_t type = tag & 7;
    if (type == kDelimited) {
      if (!TakeVarint(message, length)) return false;
    } else if (type == kVarint) {
      absl::string_view rest = message;
      if (!TakeVarint(rest, length)) return false;
      length = message.size() - rest.size();
    } else if (type == kFixed32 || type == kFixed64) {
      length = type == kFixed32 ? 4 : 8;
    } else {
      return false;
    }
    if (length > message.size() || !visit(tag >> 3, type, absl::string_view(message.data(), length))) return false;
    message.remove_prefix(length);
  }
  return true;
}

// The same, for the fields numbered 1 that hold a message or a string.
template <typename Visitor>
[[gnu::always_inline]] inline bool ForEachItem(absl::string_view message, Visitor visit) {
  return ForEachField(message, [&](uint64_t number, uint64_t type, absl::string_view content) {
    return number != 1 || (type == kDelimited && visit(content));
  });
}

// A lone one stays where it is.
bool DecodeStrings(absl::string_view list, std::vector<char>& room, Field& field) {
  field = Field::Bytes({}, 0);
  const bool valid = ForEachItem(list, [&](absl::string_view value) {
    field.bytes = value;
    ++field.count;
    return true;
  });
  if (!valid || field.count < 2) return valid;
  room.clear();
  ForEachItem(list, [&](absl::string_view value) {
    const uint32_t length = value.size();
    for (const absl::string_view part : {AsBytes(&length, 1), value}) room.append_range(part);
    return true;
  });
  field.bytes = AsBytes(room.data(), room.size());
  return true;
}

// Packed in one piece, as every writer does, they stay where they are.
bool DecodeFloats(absl::string_view list, std::vector<char>& room, Field& field) {
  absl::string_view values;
  room.clear();
  const bool valid = ForEachField(list, [&](uint64_t number, uint64_t type, absl::string_view piece) {
    if (number != 1) return true;
    if (!values.empty()) {
      if (room.empty()) room.assign(values.begin(), values.end());
      room.append_range(piece);
    }
    values = room.empty() ? piece : AsBytes(room.data(), room.size());
    return type == kFixed32 || (type == kDelimited && piece.size() % sizeof(float) == 0);
  });
  field = Field::Numbers(values, proto::ArrayInput::float32);
  return valid;
}

bool DecodeIntegers(absl::string_view list, std::vector<char>& room, Field& field) {
  const size_t most = std::min<size_t>(list.size() * sizeof(int64_t), kMaxRecordBytes);
  if (room.size() < most) room.resize(most);
  size_t used = 0;
  const bool valid = ForEachField(list, [&](uint64_t number, uint64_t type, absl::string_view piece) {
    if (number != 1) return true;
    for (uint64_t value = 0; !piece.empty(); used += sizeof value) {
      if (used == most || !TakeVarint(piece, value)) return false;
      std::memcpy(room.data() + used, &value, sizeof value);
    }
    return type == kVarint || type == kDelimited;
  });
  field = Field::Numbers({room.data(), used}, proto::ArrayInput::int64);
  return valid;
}

}  // namespace

bool ListTfFeatures(absl::string_view example, std::vector<TfFeature>& features) {
  constexpr size_t kMaxFeatures = 100'000;
  features.clear();
  return ForEachItem(example, [&](absl::string_view map) {
    return ForEachItem(map, [&](absl::string_view entry) {
      TfFeature& feature = features.emplace_back();
      return features.size() <= kMaxFeatures &&
             ForEachField(entry, [&](uint64_t number, uint64_t type, absl::string_view content) {
               if (number <= 2) (number == 1 ? feature.name : feature.value) = content;
               return number > 2 || type == kDelimited;
             });
    });
  });
}

bool DecodeTfFeature(absl::string_view value, std::vector<char>& room, Field& field) {
  field = {};
  return ForEachField(value, [&](uint64_t kind, uint64_t type, absl::string_view list) {
    if (kind > kInt64List) return true;
    // Protobuf would merge a second list into the first. No writer makes one.
    if (type != kDelimited || field.kind != Field::kMissing) return false;
    if (kind == kBytesList) return DecodeStrings(list, room, field);
    return kind == kFloatList ? DecodeFloats(list, room, field) : DecodeIntegers(list, room, field);
  });
}

}  // namespace halyard
