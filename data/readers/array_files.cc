#include "data/readers/array_files.h"

#include <algorithm>

#include "base/text.h"

namespace halyard {
namespace {

class ArrayFile {
 public:
  static absl::StatusOr<ArrayFile> Open(const Path& path, ArrayHeaderReader read_header) {
    ASSIGN_OR_RETURN(InputFile input, InputFile::Open(path));
    ASSIGN_OR_RETURN(const absl::string_view start, input.Peek(1));
    if (start.empty()) return BadInput(input.name(), " is empty");
    ASSIGN_OR_RETURN(ArrayHeader header, read_header(input));
    if (header.shape.empty() || ElementCount(header.shape) == 0) {
      return BadInput(input.name(), " holds no examples: its shape is ", ShapeText(header.shape));
    }
    ArrayFile file(std::move(input), std::move(header));
    if (file.example_bytes_ > kMaxRecordBytes) {
      return BadInput(file.name(), ": an example of shape ", ShapeText(file.example_shape_), " is over the limit of ",
                      ByteSize(kMaxRecordBytes));
    }
    if (file.header_.column_major && file.examples() > kMaxRecordBytes / file.example_bytes_) {
      return BadInput(file.name(), " is in Fortran order, which is read only up to ", ByteSize(kMaxRecordBytes),
                      "; save numpy.ascontiguousarray() of it");
    }
    return file;
  }

  const std::string& name() const { return input_.name(); }
  int64_t examples() const { return header_.shape[0]; }

  // Call it for each example in turn.
  absl::StatusOr<Field> Read(int64_t example) {
    const int64_t needed = header_.column_major ? examples() * example_bytes_ : example_bytes_;
    ASSIGN_OR_RETURN(absl::string_view bytes, input_.Peek(needed));
    if (bytes.size() < needed) {
      return BadInput(name(), " is truncated: its header promises ", Count(examples(), "example"),
                      ", but it ends after ", Grouped(example));
    }
    if (!header_.column_major || example + 1 == examples()) input_.Skip(needed);
    bytes = header_.column_major ? Gathered(bytes, example) : bytes.substr(0, needed);
    const int size = BytesOf(header_.type);
    if (header_.big_endian && size > 1) {
      swapped_.resize(bytes.size());
      for (size_t at = 0; at < bytes.size(); at += size)
        std::reverse_copy(&bytes[at], &bytes[at] + size, &swapped_[at]);
      bytes = swapped_;
    }
    return Field::Numbers(bytes, header_.type, &example_shape_);
  }

  // This also reaches a gzip stream's checksum.
  absl::Status CheckEnd() {
    ASSIGN_OR_RETURN(const absl::string_view rest, input_.Peek(1));
    if (rest.empty()) return absl::OkStatus();
    return BadInput(name(), " goes on after the ", Count(examples(), "example"), " that its header promises");
  }

 private:
  ArrayFile(InputFile input, ArrayHeader header)
      : input_(std::move(input)),
        header_(std::move(header)),
        example_shape_(header_.shape.size() == 1 ? Shape{1} : Shape(header_.shape.begin() + 1, header_.shape.end())),
        example_bytes_(ElementCount(example_shape_) * BytesOf(header_.type)) {}

  // One example of a whole column-major array, in row-major order.
  absl::string_view Gathered(absl::string_view array, int64_t example) {
    const int size = BytesOf(header_.type);
    gathered_.resize(example_bytes_);
    for (int64_t element = 0; element * size < example_bytes_; ++element) {
      int64_t from = 0;
      int64_t rest = element;
      for (auto axis = example_shape_.rbegin(); axis != example_shape_.rend(); rest /= *axis++) {
        from = from * *axis + rest % *axis;
      }
      std::memcpy(&gathered_[element * size], &array[(from * examples() + example) * size], size);
    }
    return gathered_;
  }

  InputFile input_;
  ArrayHeader header_;
  Shape example_shape_;
  int64_t example_bytes_;
  std::string gathered_;
  std::string swapped_;
};

class ArrayReader : public RecordReader {
 public:
  ArrayReader(Names columns, std::vector<ArrayFile> files)
      : columns_(std::move(columns)), files_(std::move(files)), record_(files_.size()) {}

  const Names& columns() const override { return columns_; }

  std::string Name() const override {
    return absl::StrJoin(files_, " and ", [](std::string* text, const ArrayFile& file) { *text += file.name(); });
  }

  std::string Where() const override { return absl::StrCat(Name(), ", example ", read_ - 1); }

  absl::StatusOr<bool> Next(std::span<const int> wanted, Field* fields) override {
    if (read_ == files_[0].examples()) {
      for (ArrayFile& file : files_) RETURN_IF_ERROR(file.CheckEnd());
      return false;
    }
    for (size_t i = 0; i < files_.size(); ++i) {
      ASSIGN_OR_RETURN(record_[i], files_[i].Read(read_));
    }
    ++read_;
    for (const int column : wanted) *fields++ = record_[column];
    return true;
  }

 private:
  const Names columns_;
  std::vector<ArrayFile> files_;
  std::vector<Field> record_;
  int64_t read_ = 0;
};

}  // namespace

ReaderOpener ArraysSideBySide(Names columns, std::vector<Path> files, ArrayHeaderReader read_header) {
  return [columns = std::move(columns), paths = std::move(files),
          read_header](const ColumnHints&) -> absl::StatusOr<std::unique_ptr<RecordReader>> {
    std::vector<ArrayFile> opened;
    for (const Path& path : paths) {
      ASSIGN_OR_RETURN(ArrayFile file, ArrayFile::Open(path, read_header));
      if (!opened.empty() && file.examples() != opened[0].examples()) {
        return BadInput(opened[0].name(), " has ", Count(opened[0].examples(), "example"), ", but ", file.name(),
                        " has ", Grouped(file.examples()));
      }
      opened.push_back(std::move(file));
    }
    return std::make_unique<ArrayReader>(columns, std::move(opened));
  };
}

}  // namespace halyard
