#pragma once

#include <memory>
#include <optional>

#include "data/encoders/encoder.h"
#include "data/encoders/label.h"
#include "data/source.h"

namespace halyard {

// Turns records into examples, with an encoder for each input and one for the labels. encoders/encoder.h gives the
// order of the calls.
class Preprocessor {
 public:
  // One that learns from the first source that it reads. `data` has its defaults.
  explicit Preprocessor(const proto::Data& data);

  // One that encodes as the one that saved `preparation` did.
  static absl::StatusOr<Preprocessor> Restore(const proto::Preparation& preparation, bool with_labels);

  // `declared` is the job's data.columns.
  ColumnHints HintsFor(const Names& declared) const;

  // The columns whose fields it takes, in order. The first call expands patterns by what a file has.
  absl::StatusOr<Names> ChooseColumns(const Names& available);

  bool adapted() const { return adapted_; }
  absl::Status Adapt(Fields first);

  // The inputs and the widths of the rows, with no examples. Until it has learnt, those of drafts.
  const Examples& form() const { return form_; }

  // An example takes both calls. EncodeSlowInputs is thread-safe, and Encode must see records in order.
  bool has_slow_inputs() const { return has_slow_inputs_; }
  absl::Status EncodeSlowInputs(Fields fields, char* row) const;
  absl::Status Encode(Fields fields, LabelEncoder::Where where, char* row, float* labels);

  bool Learns() const;
  bool Observes() const { return !learners_.empty(); }
  void Observe(const char* draft);
  absl::Status Learn();
  void Revise(char* draft, const float* draft_labels, float* labels) const;

  proto::Preparation Save() const;
  const LabelRange& label_range() const { return label_->range(); }
  std::vector<std::string> Notes() const;

 private:
  struct Part {
    std::unique_ptr<InputEncoder> encoder;
    size_t first_field = 0;
    size_t fields = 0;
    int64_t offset = 0;
    bool is_slow = false;

    Fields Of(Fields all) const { return all.subspan(first_field, fields); }
    std::string Name() const { return "data.inputs." + encoder->prepared().spec().name(); }
  };

  Preprocessor() = default;

  void AddInput(proto::PreparedInput prepared);
  absl::Status ExpandSpecs(const Names& available);
  absl::Status LayOut();

  // Until the columns are chosen.
  std::vector<proto::InputSpec> specs_;
  proto::Label label_spec_;

  std::vector<Part> parts_;
  // Those of parts_ that write drafts.
  std::vector<const Part*> learners_;
  Names input_columns_;
  bool has_slow_inputs_ = false;
  bool with_labels_ = true;
  std::optional<LabelEncoder> label_;
  bool adapted_ = false;
  Examples form_;
};

}  // namespace halyard
