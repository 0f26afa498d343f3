// Each kind of input has an encoder, which turns its columns of a record into its part of an example.
//
// Files are parsed only once, although vocabularies and statistics are known only at their end: until it has learnt,
// an encoder writes drafts, which it revises in place afterwards.
#pragma once

#include <memory>

#include "data/columns.h"
#include "data/record.h"
#include "proto/data.pb.h"
#include "tensor/examples.h"

namespace halyard {

// On the training data: Adapt and Encode all; then, if it Learns, Observe the training part, Learn, Restore and Revise
// all. In a later process: Restore and Encode.
class InputEncoder {
 public:
  explicit InputEncoder(proto::PreparedInput prepared) : prepared_(std::move(prepared)) {}
  virtual ~InputEncoder() = default;

  // All that a later process needs to encode the same way.
  const proto::PreparedInput& prepared() const { return prepared_; }

  // Settles the shape, for which the spec may rely on the first record. After a BadRecord it gets the next.
  virtual absl::Status Adapt(Fields first) = 0;

  virtual ElementType type() const = 0;
  virtual int64_t id_count() const { return 0; }

  // `fields` are those of its columns, and `out` is aligned for its type.
  virtual absl::Status Encode(Fields fields, char* out) = 0;

  // Whether Encode takes long enough to be worth other threads, and is safe on them.
  virtual bool IsSlow() const { return false; }

  // Whether it writes drafts before it is restored.
  virtual bool Learns() const { return false; }
  virtual void Observe(const char* /*draft*/) {}
  // Puts what it observed in prepared().
  virtual absl::Status Learn() { return absl::OkStatus(); }
  // Takes up what prepared() holds, which may come from a damaged file.
  virtual absl::Status Restore() = 0;
  virtual void Revise(char* /*draft*/) const {}

  // What a user should know of the records encoded since Restore.
  virtual std::vector<std::string> Notes() const { return {}; }

 protected:
  Shape shape() const { return {prepared_.shape().begin(), prepared_.shape().end()}; }
  void set_shape(const Shape& shape) { prepared_.mutable_shape()->Assign(shape.begin(), shape.end()); }

  // For Restore.
  static absl::Status Require(bool consistent);

  proto::PreparedInput prepared_;
};

std::unique_ptr<InputEncoder> NewNumericEncoder(proto::PreparedInput prepared);
std::unique_ptr<InputEncoder> NewCategoricalEncoder(proto::PreparedInput prepared);
std::unique_ptr<InputEncoder> NewIdsEncoder(proto::PreparedInput prepared);
std::unique_ptr<InputEncoder> NewTextEncoder(proto::PreparedInput prepared);
std::unique_ptr<InputEncoder> NewImageEncoder(proto::PreparedInput prepared);
std::unique_ptr<InputEncoder> NewArrayEncoder(proto::PreparedInput prepared);

// Puts the column's name before an error's message.
absl::Status InColumn(absl::string_view column, const absl::Status& status);

// How many floats ReadFloats makes of the field.
inline int64_t WidthOf(const Field& field) {
  return field.kind == Field::kNumbers ? std::max<int64_t>(field.count, 1) : 1;
}

// Writes the field's `width` numbers. Those that are missing are NaN, and all others finite.
absl::Status ReadFloats(const Field& field, int64_t width, float* out);

}  // namespace halyard
