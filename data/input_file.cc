#include "data/input_file.h"

#include <fcntl.h>
#include <iconv.h>
#include <isa-l/igzip_lib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "absl/strings/match.h"
#include "base/text.h"

namespace halyard {
namespace {

// Reads start small for the sake of small files, and stop growing while the buffer still fits a core's cache.
constexpr int64_t kFirstReadBytes = 16 << 10;
constexpr int64_t kReadBytes = 256 << 10;

class PlainFile : public InputFile::Origin {
 public:
  PlainFile(Descriptor file, std::string name) : file_(std::move(file)), name_(std::move(name)) {}

  absl::StatusOr<int64_t> Read(char* out, int64_t room) override {
    const ssize_t count = TEMP_FAILURE_RETRY(read(file_.get(), out, room));
    if (count < 0) return AsBadInput(SystemFailure("cannot read " + name_));
    return count;
  }

 private:
  Descriptor file_;
  std::string name_;
};

// Reads on through streams that were joined end to end, as gzip does.
class Inflater : public InputFile::Origin {
 public:
  Inflater(InputFile packed, Compression compression) : packed_(std::move(packed)), compression_(compression) {}

  absl::StatusOr<int64_t> Read(char* out, int64_t room) override {
    while (true) {
      // The library wants a stream's header in one piece.
      ASSIGN_OR_RETURN(const absl::string_view input, packed_.Peek(in_stream_ ? 1 : kReadBytes / 2));
      if (!in_stream_) {
        if (input.empty()) return 0;
        isal_inflate_init(&state_);
        state_.crc_flag = compression_ == Compression::kGzip ? ISAL_GZIP : ISAL_ZLIB;
      }
      state_.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(input.data()));
      state_.avail_in = input.size();
      state_.next_out = reinterpret_cast<uint8_t*>(out);
      state_.avail_out = room;
      if (const int error = isal_inflate(&state_); error != ISAL_DECOMP_OK) {
        return BadInput(packed_.name(), " is damaged: ",
                        error == ISAL_INCORRECT_CHECKSUM ? "its checksum is wrong" : "it cannot be decompressed");
      }
      packed_.Skip(input.size() - state_.avail_in);
      in_stream_ = state_.block_state != ISAL_BLOCK_FINISH;
      if (state_.avail_out < room) return room - state_.avail_out;
      if (in_stream_ && state_.avail_in == input.size()) {
        return BadInput(packed_.name(), " is truncated: its compressed stream ends early");
      }
    }
  }

 private:
  InputFile packed_;
  const Compression compression_;
  bool in_stream_ = false;
  inflate_state state_{};
};

class Transcoder : public InputFile::Origin {
 public:
  Transcoder(InputFile file, std::string encoding, iconv_t converter)
      : file_(std::move(file)), encoding_(std::move(encoding)), converter_(converter, iconv_close) {}

  absl::StatusOr<int64_t> Read(char* out, int64_t room) override {
    constexpr int kLongestCharacter = 16;
    while (true) {
      ASSIGN_OR_RETURN(const absl::string_view input, file_.Peek(kLongestCharacter));
      if (input.empty()) return 0;
      char* from = const_cast<char*>(input.data());
      size_t from_left = input.size();
      size_t room_left = room;
      iconv(converter_.get(), &from, &from_left, &out, &room_left);
      file_.Skip(input.size() - from_left);
      if (room_left < room) return room - room_left;
      if (from_left == input.size()) {
        return BadInput(file_.name(), ", offset ", Grouped(file_.offset()), ": it is not ", encoding_, " text");
      }
    }
  }

 private:
  InputFile file_;
  std::string encoding_;
  std::unique_ptr<void, decltype(&iconv_close)> converter_;
};

}  // namespace

Compression GzipOrNone(absl::string_view start) {
  return absl::StartsWith(start, "\x1f\x8b") ? Compression::kGzip : Compression::kNone;
}

absl::StatusOr<InputFile> InputFile::Open(const Path& path, Compression (*detect)(absl::string_view)) {
  absl::StatusOr<Descriptor> descriptor = OpenFile(path, O_RDONLY | O_NONBLOCK);
  if (!descriptor.ok()) return AsBadInput(descriptor.status());
  struct stat info{};
  fstat(descriptor->get(), &info);
  if (S_ISDIR(info.st_mode))
    return BadInput(path.string(), " is a folder; name its files, as in ", path.string(), "/*");
  if (!S_ISREG(info.st_mode)) return BadInput(path.string(), " is a pipe or a device; save the data to a file");
  InputFile file(path, std::make_unique<PlainFile>(*std::move(descriptor), path));
  ASSIGN_OR_RETURN(const absl::string_view start, file.Peek(16));
  const Compression compression = detect(start);
  if (compression == Compression::kNone) return file;
  return InputFile(path, std::make_unique<Inflater>(std::move(file), compression));
}

absl::StatusOr<InputFile> InputFile::Transcode(InputFile file, const std::string& encoding) {
  // What follows a slash would tell iconv to drop or replace characters.
  iconv_t converter = absl::StrContains(encoding, '/') ? nullptr : iconv_open("UTF-8", encoding.c_str());
  if (converter == nullptr || reinterpret_cast<intptr_t>(converter) == -1) {
    return BadInput("unknown encoding \"", encoding, "\"; `iconv --list` shows the known ones");
  }
  std::string name = file.name();
  return InputFile(std::move(name), std::make_unique<Transcoder>(std::move(file), encoding, converter));
}

absl::Status InputFile::Fill(int64_t bytes) {
  if (ended_) return absl::OkStatus();
  if (begin_ > 0) std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
  end_ -= std::exchange(begin_, 0);
  while (end_ < bytes && !ended_) {
    const int64_t room = std::clamp(offset_ + end_, kFirstReadBytes, kReadBytes);
    if (std::ssize(buffer_) < end_ + room) buffer_.resize(end_ + room);
    ASSIGN_OR_RETURN(const int64_t count, origin_->Read(buffer_.data() + end_, room));
    end_ += count;
    ended_ = count == 0;
  }
  return absl::OkStatus();
}

absl::string_view ForeignFormatOf(absl::string_view start) {
  constexpr std::pair<absl::string_view, absl::string_view> kSignatures[] = {
      {"PK\x03\x04", "a zip archive, such as an Excel workbook or an .npz file"},
      {"\xd0\xcf\x11\xe0", "an Excel workbook"},
      {"PAR1\x15", "a Parquet file"},
      {"\x89HDF", "an HDF5 file"},
      {"\x28\xb5\x2f\xfd", "compressed with zstd"},
      {"BZh91AY", "compressed with bzip2"},
      {"\xfd\x37zXZ", "compressed with xz"},
      {"\x1f\x8b\x08", "compressed twice"},
      {"\x93NUMPY", "an .npy file"},
      {"\x80\x02}", "a Python pickle"},
      {"version https://git-lfs", "a Git LFS pointer, not the data"},
      {"<!DOCTYPE html", "a web page"},
  };
  for (const auto& [signature, format] : kSignatures) {
    if (absl::StartsWith(start, signature)) return format;
  }
  return start.size() > 262 && start.substr(257, 5) == "ustar" && start[99] == '\0' ? "a tar archive" : "";
}

}  // namespace halyard
