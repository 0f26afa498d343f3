#include <algorithm>

#include "data/encoders/encoder.h"
#include "data/encoders/vocabulary.h"
#include "data/unicode.h"

namespace halyard {
namespace {

// An id is one more than the vocabulary's, which leaves 0 for padding.
class TextEncoder : public InputEncoder {
 public:
  using InputEncoder::InputEncoder;

  absl::Status Adapt(Fields) override {
    set_shape({spec_.length()});
    return absl::OkStatus();
  }

  ElementType type() const override { return ElementType::kInt32; }
  int64_t id_count() const override { return 1 + vocabulary_.id_count(); }

  absl::Status Encode(Fields fields, char* out) override {
    return InColumn(spec_.column(), EncodeText(fields[0], {reinterpret_cast<int32_t*>(out), length_}));
  }

  bool Learns() const override { return !spec_.has_hash_buckets(); }

  void Observe(const char* draft) override {
    const auto* ids = reinterpret_cast<const int32_t*>(draft);
    for (size_t i = 0; i < length_ && ids[i] != 0; ++i) vocabulary_.Observe(ids[i] - 1);
  }

  absl::Status Learn() override {
    *prepared_.add_columns()->mutable_vocabulary() =
        vocabulary_.Learn(spec_.max_tokens() - 2, std::max(spec_.min_count(), 1));
    return absl::OkStatus();
  }

  absl::Status Restore() override {
    RETURN_IF_ERROR(Require(prepared_.columns_size() == (Learns() ? 1 : 0) && shape() == Shape{spec_.length()}));
    return Learns() ? vocabulary_.Restore(prepared_.columns(0).vocabulary()) : absl::OkStatus();
  }

  void Revise(char* draft) const override {
    auto* ids = reinterpret_cast<int32_t*>(draft);
    for (size_t i = 0; i < length_ && ids[i] != 0; ++i) ids[i] = 1 + vocabulary_.Revised(ids[i] - 1);
  }

 private:
  absl::Status EncodeText(const Field& field, std::span<int32_t> ids) {
    ASSIGN_OR_RETURN(const absl::string_view text, TextOf(field, room_));
    if (field.kind != Field::kCell && !IsUtf8(text)) return BadRecord(Quoted(text), " is not UTF-8 text");
    auto next = ids.begin();
    for (const absl::string_view token : tokenizer_.Split(text, ids.size())) {
      int32_t id = vocabulary_.Find(token);
      if (id == 0) {
        ASSIGN_OR_RETURN(id, vocabulary_.IdOf(token));
      }
      *next++ = 1 + id;
    }
    std::fill(next, ids.end(), 0);
    return absl::OkStatus();
  }

  const proto::TextInput& spec_ = prepared_.spec().text();
  const size_t length_ = spec_.length();
  Tokenizer tokenizer_{{spec_.split() == proto::TextInput::characters, spec_.lowercase(), spec_.strip_punctuation()}};
  Vocabulary vocabulary_{spec_.hash_buckets()};
  std::string room_;
};

}  // namespace

std::unique_ptr<InputEncoder> NewTextEncoder(proto::PreparedInput prepared) {
  return std::make_unique<TextEncoder>(std::move(prepared));
}

}  // namespace halyard
