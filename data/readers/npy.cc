// NumPy's .npy: a signature, a version, the header's length, the header as a Python dict, and the values.
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "data/glob.h"
#include "data/readers/array_files.h"
#include "data/unicode.h"

namespace halyard {
namespace {

constexpr absl::string_view kSignature = "\x93NUMPY";
constexpr int64_t kMaxHeaderBytes = 64 << 10;
constexpr size_t kMaxRank = 32;

// What follows 'key': in the dict, to the dict's end. Empty if there is no such key.
absl::string_view ValueOf(absl::string_view dict, absl::string_view key) {
  const size_t at = dict.find(key);
  if (at == absl::string_view::npos || at + key.size() == dict.size()) return {};
  absl::string_view rest = absl::StripLeadingAsciiWhitespace(dict.substr(at + key.size() + 1));
  return absl::ConsumePrefix(&rest, ":") ? absl::StripLeadingAsciiWhitespace(rest) : "";
}

absl::Status ParseType(absl::string_view text, ArrayHeader& header) {
  using Types = proto::ArrayInput;
  const std::map<absl::string_view, NumberType> types = {
      {"b1", Types::uint8}, {"u1", Types::uint8},   {"i1", Types::int8},    {"u2", Types::uint16},
      {"i2", Types::int16}, {"u4", Types::uint32},  {"i4", Types::int32},   {"u8", Types::uint64},
      {"i8", Types::int64}, {"f2", Types::float16}, {"f4", Types::float32}, {"f8", Types::float64}};
  if (absl::StartsWith(text, "[")) return BadInput("it holds a structured array; save each field as a plain array");
  if (text.size() < 4) return BadInput("its header names no dtype");
  const absl::string_view name = text.substr(1, text.find(text[0], 1) - 1);
  const auto found = name.empty() ? types.end() : types.find(name.substr(1));
  if (found == types.end() || !absl::StrContains("<>|=", name[0])) {
    return BadInput("its dtype is ", Quoted(name), ", not plain numbers; save array.astype(\"float32\")");
  }
  header.type = found->second;
  header.big_endian = name[0] == '>';
  return absl::OkStatus();
}

absl::Status ParseShape(absl::string_view text, Shape& shape) {
  const size_t close = text.find(')');
  if (!absl::StartsWith(text, "(") || close == absl::string_view::npos) return BadInput("its header has no shape");
  for (const absl::string_view size : absl::StrSplit(text.substr(1, close - 1), ',', absl::SkipWhitespace())) {
    // Python 2 wrote 10L.
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"), &shape.emplace_back()) || shape.back() < 0 ||
        shape.size() > kMaxRank) {
      return BadInput("its shape ", Quoted(text.substr(0, close + 1)), " is malformed");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<ArrayHeader> ReadHeader(InputFile& file) {
  ASSIGN_OR_RETURN(const absl::string_view start, file.Peek(kMaxHeaderBytes));
  if (!absl::StartsWith(start, kSignature)) {
    const absl::string_view format = ForeignFormatOf(start);
    return BadInput(file.name(), " is not an .npy file", format.empty() ? "" : ": it is ", format);
  }
  if (start.size() < 12) return BadInput(file.name(), " is truncated: it ends inside its header");
  const int version = static_cast<uint8_t>(start[6]);
  if (version < 1 || version > 3) return BadInput(file.name(), " has version ", version, "; 1 to 3 are known");
  const int64_t begin = version == 1 ? 10 : 12;
  const int64_t length = version == 1 ? Load<uint16_t>(&start[8]) : Load<uint32_t>(&start[8]);
  if (begin + length > kMaxHeaderBytes)
    return BadInput(file.name(), ": its header is over ", ByteSize(kMaxHeaderBytes));
  if (begin + length > start.size()) return BadInput(file.name(), " is truncated: it ends inside its header");
  const absl::string_view dict = start.substr(begin, length);
  ArrayHeader header;
  RETURN_IF_ERROR(In(file.name(), ParseType(ValueOf(dict, "descr"), header)));
  RETURN_IF_ERROR(In(file.name(), ParseShape(ValueOf(dict, "shape"), header.shape)));
  const absl::string_view fortran_order = ValueOf(dict, "fortran_order");
  header.column_major = absl::StartsWith(fortran_order, "True");
  if (!header.column_major && !absl::StartsWith(fortran_order, "False")) {
    return BadInput(file.name(), ": its header has no fortran_order");
  }
  file.Skip(begin + length);
  return header;
}

// The first files of all columns belong together, then the second, and so on.
ReaderOpeners ListArrays(const proto::Source& source) {
  const proto::NpySource& npy = source.npy();
  Names columns;
  std::vector<std::vector<Path>> parts;
  const auto add = [&](const std::string& column, const auto& patterns) -> absl::Status {
    ASSIGN_OR_RETURN(const std::vector<Path> files, ExpandGlobs({patterns.begin(), patterns.end()}));
    if (columns.empty()) parts.resize(files.size());
    if (files.size() != parts.size()) {
      return BadInput("there are ", Count(parts.size(), "file"), " of features, but ", files.size(), " of ", column);
    }
    columns.push_back(column);
    for (size_t i = 0; i < files.size(); ++i) parts[i].push_back(files[i]);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(add(kFeaturesColumn, npy.features()));
  if (!npy.labels().empty()) RETURN_IF_ERROR(add(kLabelColumn, npy.labels()));
  for (const proto::NpySource::Column& column : npy.columns()) RETURN_IF_ERROR(add(column.name(), column.files()));
  std::vector<ReaderOpener> openers;
  openers.reserve(parts.size());
  for (const std::vector<Path>& files : parts) openers.push_back(ArraysSideBySide(columns, files, ReadHeader));
  return openers;
}

const ReaderRegistration kNpy(proto::Source::kNpy, ListArrays);

}  // namespace
}  // namespace halyard
