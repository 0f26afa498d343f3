#include "storage/safetensors.h"

#include <fcntl.h>
#include <unistd.h>

#include <Eigen/Core>
#include <cstring>
#include <map>

#include "base/json.h"
#include "base/portable.h"
#include "tensor/shape.h"

namespace halyard {
namespace {

// The header's length, then the header, padded so that the data is aligned.
std::string Header(const Checkpoint& checkpoint) {
  Json header = {{"__metadata__", {{"step", absl::StrCat(checkpoint.manifest().progress().step())}}}};
  int64_t offset = 0;
  for (const proto::Variable& variable : checkpoint.manifest().variables()) {
    const int64_t end = offset + ElementCount(variable.shape()) * sizeof(float);
    header[variable.name()] = {{"dtype", "F32"},
                               {"shape", Shape(variable.shape().begin(), variable.shape().end())},
                               {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = JsonText(header);
  const auto length = RoundUp<uint64_t>(text.size(), 8);
  text.resize(length, ' ');
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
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
  Shape ShapeOf(const std::string& name) const override { return arrays_.at(name).shape; }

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
  };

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
        entry["shape"], data_start + bytes.begin};
    if (array.type != std::end(kFloatTypes) && ElementCount(array.shape) * array.type->bytes != bytes.size()) {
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

absl::Status ExportSafetensors(const Checkpoint& checkpoint, const Path& file) {
  return ReplaceFile(file, [&](const ByteSink& write) {
    RETURN_IF_ERROR(write(Header(checkpoint)));
    for (int variable = 0; variable < checkpoint.manifest().variables_size(); ++variable) {
      RETURN_IF_ERROR(checkpoint.Read(variable, 0, [&](Range, std::span<const float> values) {
        return write({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
      }));
    }
    return absl::OkStatus();
  });
}

}  // namespace halyard
