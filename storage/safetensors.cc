#include "storage/safetensors.h"

#include <fcntl.h>
#include <unistd.h>

#include <Eigen/Core>
#include <algorithm>
#include <cstring>
#include <functional>
#include <map>

#include "base/json.h"
#include "base/portable.h"
#include "tensor/shape.h"

namespace halyard {
namespace {

constexpr char kIds[] = ":ids";
constexpr char kTags[] = ":tags";

struct Exported {
  std::string name;
  const char* type;
  int value_bytes;
  Shape shape;
  ByteSource produce;
};

template <typename T>
absl::string_view BytesOf(const T* values, size_t count) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

// One pass over a table, to which `append` adds a part of each row.
ByteSource PartOfRows(const Checkpoint& checkpoint, int table, std::function<void(const Row&, std::string&)> append) {
  return [&checkpoint, table, append = std::move(append)](const ByteSink& write) {
    std::string piece;
    RETURN_IF_ERROR(checkpoint.tables().Rows(table)->ForEach([&](const Row& row) {
      if (row.admitted()) append(row, piece);
      return piece.size() < kPackedRowsBytes ? absl::OkStatus() : write(std::exchange(piece, {}));
    }));
    return write(piece);
  };
}

absl::Status AddTable(const Checkpoint& checkpoint, int table, std::vector<Exported>& arrays) {
  int64_t rows = 0;
  RETURN_IF_ERROR(checkpoint.tables().Rows(table)->ForEach([&](const Row& row) {
    rows += row.admitted();
    return absl::OkStatus();
  }));
  const std::string& name = checkpoint.layout().table(table).name();
  const int64_t width = checkpoint.layout().table(table).shape(0);
  const auto ids = [](const Row& row, std::string& out) {
    const uint64_t id = row.id.key.id();
    absl::StrAppend(&out, BytesOf(&id, 1));
  };
  const auto tags = [](const Row& row, std::string& out) { absl::StrAppend(&out, BytesOf(&row.id.key.tag, 1)); };
  const auto values = [width](const Row& row, std::string& out) {
    out.append(row.values.data(), width * sizeof(float));
  };
  // The widest type goes first, so that every array is aligned.
  arrays.insert(arrays.begin(), {name + kIds, "I64", 8, {rows}, PartOfRows(checkpoint, table, ids)});
  arrays.push_back({name + kTags, "U32", 4, {rows}, PartOfRows(checkpoint, table, tags)});
  arrays.push_back({name, "F32", 4, {rows, width}, PartOfRows(checkpoint, table, values)});
  return absl::OkStatus();
}

// Unlike ElementCount, it has no ceiling, which a table may pass.
double ValueCount(const Shape& shape) { return std::ranges::fold_left(shape, 1.0, std::multiplies()); }

// The header's length, then the header, padded so that the data is aligned.
std::string Header(int64_t step, const std::vector<Exported>& arrays) {
  Json header = {{"__metadata__", {{"step", absl::StrCat(step)}}}};
  int64_t offset = 0;
  for (const Exported& array : arrays) {
    const int64_t end = offset + ValueCount(array.shape) * array.value_bytes;
    header[array.name] = {{"dtype", array.type}, {"shape", array.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = JsonText(header);
  const auto length = RoundUp<uint64_t>(text.size(), 8);
  text.resize(length, ' ');
  return absl::StrCat(BytesOf(&length, 1), text);
}

// The format's own limit.
constexpr uint64_t kMostHeaderBytes = 100'000'000;

struct FloatType {
  const char* name;
  int64_t bytes;
  float (*read)(const char*);
};

template <typename T>
constexpr FloatType TypeOf(const char* name) {
  return {name, sizeof(T), [](const char* bytes) {
            T value;
            std::memcpy(static_cast<void*>(&value), bytes, sizeof value);
            return static_cast<float>(value);
          }};
}

constexpr FloatType kFloatTypes[] = {TypeOf<float>("F32"), TypeOf<double>("F64"), TypeOf<Eigen::half>("F16"),
                                     TypeOf<Eigen::bfloat16>("BF16")};

class SafetensorsFile : public Weights {
 public:
  SafetensorsFile(Path path, Descriptor file) : path_(std::move(path)), file_(std::move(file)) {}

  absl::Status ReadHeader() {
    const int64_t size = lseek(file_.get(), 0, SEEK_END);
    uint64_t length = 0;
    if (!ReadAt(0, &length, sizeof length).ok() || length > kMostHeaderBytes || length > size - sizeof length) {
      return BadInput("it is not a safetensors file, or is truncated");
    }
    std::string text(length, '\0');
    RETURN_IF_ERROR(ReadAt(sizeof length, text.data(), length));
    ASSIGN_OR_RETURN(const Json header, In("its header", ParseJson(text)));
    if (!header.is_object()) return BadInput("its header is not an object");
    for (const auto& [name, entry] : header.items()) {
      if (name != "__metadata__") RETURN_IF_ERROR(In(name, Add(name, entry, sizeof length + length, size)));
    }
    return absl::OkStatus();
  }

  std::vector<std::string> Names() const override { return names_; }
  bool IsTable(const std::string& name) const override {
    const Shape& shape = arrays_.at(name).shape;
    const auto has = [&](const char* suffix, int64_t value_bytes) {
      const auto found = arrays_.find(name + suffix);
      return found != arrays_.end() && found->second.bytes / value_bytes == shape[0];
    };
    return shape.size() == 2 && shape[1] > 0 && has(kIds, sizeof(uint64_t)) && has(kTags, sizeof(uint32_t));
  }

  Shape ShapeOf(const std::string& name) const override {
    return IsTable(name) ? Shape{arrays_.at(name).shape[1]} : arrays_.at(name).shape;
  }

  absl::Status ReadRows(const std::string& name, const RowVisitor& visit) const override {
    const Shape& shape = arrays_.at(name).shape;
    std::vector<uint64_t> ids;
    std::vector<uint32_t> tags;
    std::vector<float> values;
    for (const Range rows : Range{0, shape[0]}.Pieces(DivideUp(kPieceFloats, shape[1]))) {
      RETURN_IF_ERROR(ReadIntegers(name + kIds, rows, ids));
      RETURN_IF_ERROR(ReadIntegers(name + kTags, rows, tags));
      values.resize(rows.size() * shape[1]);
      RETURN_IF_ERROR(Read(name, {rows.begin * shape[1], rows.end * shape[1]}, values.data()));
      for (size_t i = 0; i < ids.size(); ++i) {
        RETURN_IF_ERROR(visit(Key::FromParts(tags[i], ids[i]), std::span(values).subspan(i * shape[1], shape[1])));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Read(const std::string& name, Range indices, float* values) const override {
    const Array& array = arrays_.at(name);
    if (array.type == std::end(kFloatTypes)) return BadInput(path_.string(), ": ", name, " does not hold floats");
    std::string bytes(indices.size() * array.type->bytes, '\0');
    RETURN_IF_ERROR(
        In(path_.string(), ReadAt(array.offset + indices.begin * array.type->bytes, bytes.data(), bytes.size())));
    for (int64_t i = 0; i < indices.size(); ++i) values[i] = array.type->read(&bytes[i * array.type->bytes]);
    return absl::OkStatus();
  }

 private:
  struct Array {
    const FloatType* type;
    Shape shape;
    int64_t offset;
    int64_t bytes;
  };

  template <typename T>
  absl::Status ReadIntegers(const std::string& name, Range indices, std::vector<T>& values) const {
    values.resize(indices.size());
    return In(path_.string(),
              ReadAt(arrays_.at(name).offset + indices.begin * sizeof(T), values.data(), indices.size() * sizeof(T)));
  }

  absl::Status Add(const std::string& name, const Json& entry, int64_t data_start, int64_t file_size) {
    const auto counts = [&](const char* key) {
      return entry.contains(key) && entry[key].is_array() && std::ranges::all_of(entry[key], [](const Json& n) {
               return n.is_number_unsigned() && n.get<uint64_t>() < (1ULL << 62);
             });
    };
    if (!counts("shape") || !counts("data_offsets") || entry["data_offsets"].size() != 2 || !entry.contains("dtype")) {
      return BadInput("its entry needs a dtype, a shape and two data_offsets");
    }
    const Range bytes = {entry["data_offsets"][0], entry["data_offsets"][1]};
    if (!Range{0, file_size - data_start}.Contains(bytes)) return BadInput("the file is truncated before its end");
    const Array array = {
        std::ranges::find_if(kFloatTypes, [&](const FloatType& type) { return entry["dtype"] == type.name; }),
        entry["shape"], data_start + bytes.begin, bytes.size()};
    if (array.type != std::end(kFloatTypes) && ValueCount(array.shape) * array.type->bytes != bytes.size()) {
      return BadInput("its size does not match its shape");
    }
    names_.push_back(name);
    arrays_[name] = array;
    return absl::OkStatus();
  }

  absl::Status ReadAt(int64_t offset, void* out, int64_t bytes) const {
    return pread(file_.get(), out, bytes, offset) == bytes ? absl::OkStatus()
                                                           : BadInput("it cannot be read to its end");
  }

  Path path_;
  Descriptor file_;
  std::vector<std::string> names_;
  std::map<std::string, Array> arrays_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Weights>> OpenSafetensors(const Path& file) {
  absl::StatusOr<Descriptor> opened = OpenFile(file, O_RDONLY);
  if (!opened.ok()) return AsBadInput(opened.status());
  auto weights = std::make_unique<SafetensorsFile>(file, *std::move(opened));
  RETURN_IF_ERROR(In(file.string(), weights->ReadHeader()));
  return weights;
}

absl::Status ExportSafetensors(const Checkpoint& checkpoint, const Path& file, std::optional<int> only) {
  std::vector<Exported> arrays;
  for (int index = 0; index < checkpoint.manifest().variables_size(); ++index) {
    const proto::Variable& variable = checkpoint.manifest().variables(index);
    if (only && index != *only) continue;
    if (variable.has_table()) {
      RETURN_IF_ERROR(AddTable(checkpoint, checkpoint.layout().TableNumberOf(index), arrays));
      continue;
    }
    const auto produce = [&checkpoint, index](const ByteSink& write) {
      return checkpoint.Read(
          index, 0, [&](Range, std::span<const float> values) { return write(BytesOf(values.data(), values.size())); });
    };
    arrays.push_back({variable.name(), "F32", 4, {variable.shape().begin(), variable.shape().end()}, produce});
  }
  return ReplaceFile(file, [&](const ByteSink& write) {
    RETURN_IF_ERROR(write(Header(checkpoint.manifest().progress().step(), arrays)));
    for (const Exported& array : arrays) RETURN_IF_ERROR(array.produce(write));
    return absl::OkStatus();
  });
}

}  // namespace halyard
