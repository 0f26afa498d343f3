#include "rpc/folder_transfer.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "rpc/stream.h"

namespace halyard {
namespace {

namespace fs = std::filesystem;

bool StaysInside(const Path& path) {
  return !path.empty() && path.is_relative() && std::count(path.begin(), path.end(), "..") == 0 &&
         !path.string().contains('\0');
}

absl::Status WritePart(const Path& folder, const proto::FilePart& part, Durability durability) {
  if (!StaysInside(part.path()) || (part.has_link_target() && !StaysInside(part.link_target()))) {
    return Failure("received a file that would lie outside its folder");
  }
  const Path path = folder / part.path();
  if (part.is_folder()) return MakeFolders(path);
  if (part.has_link_target()) {
    return symlink(part.link_target().c_str(), path.c_str()) == 0 ? absl::OkStatus()
                                                                  : SystemFailure("cannot write " + path.string());
  }
  ASSIGN_OR_RETURN(const Descriptor file, OpenFile(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW));
  if (lseek(file.get(), 0, SEEK_END) != part.offset())
    return Failure("received parts of ", part.path(), " out of order");
  RETURN_IF_ERROR(WriteAll(file, part.bytes(), path));
  if (durability == Durability::kProcessCrash) return absl::OkStatus();
  RETURN_IF_ERROR(SyncPath(path));
  return SyncPath(path.parent_path());
}

}  // namespace

absl::Status FolderReader::List() {
  std::vector<Path> links;
  std::vector<Path> others;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder_, error); !error && entry != fs::recursive_directory_iterator();
       entry.increment(error)) {
    (entry->is_symlink() ? links : others).push_back(entry->path().lexically_relative(folder_));
  }
  if (error) return Failure("cannot list ", folder_.string(), ": ", error.message());
  links.insert(links.end(), others.rbegin(), others.rend());
  left_ = std::move(links);
  return absl::OkStatus();
}

absl::Status FolderReader::ReadPart(int64_t room, proto::FilePart& part) {
  const Path path = folder_ / left_->back();
  part.set_path(left_->back());
  std::error_code error;
  const fs::file_type type = fs::symlink_status(path, error).type();
  if (type == fs::file_type::directory) {
    part.set_is_folder(true);
  } else if (type == fs::file_type::symlink) {
    const Path target =
        (path.parent_path() / fs::read_symlink(path, error)).lexically_normal().lexically_relative(path.parent_path());
    if (!StaysInside(target)) return BadInput("its checkpoint's link ", part.path(), " leads outside its own folder");
    part.set_link_target(target);
  } else if (type == fs::file_type::regular) {
    ASSIGN_OR_RETURN(const Descriptor file, OpenFile(path, O_RDONLY));
    std::string& bytes = *part.mutable_bytes();
    bytes.resize(std::clamp<int64_t>(lseek(file.get(), 0, SEEK_END) - offset_ + 1, 1, room));
    const ssize_t count = pread(file.get(), bytes.data(), bytes.size(), offset_);
    if (count < 0) return SystemFailure("cannot read " + path.string());
    bytes.resize(count);
    part.set_offset(offset_);
    offset_ += count;
    if (count == room) return absl::OkStatus();
  } else {
    return BadInput("its checkpoint's ", part.path(), " is no file, folder or link");
  }
  left_->pop_back();
  offset_ = 0;
  return absl::OkStatus();
}

absl::StatusOr<proto::FileParts> FolderReader::Next() {
  if (!left_) RETURN_IF_ERROR(List());
  proto::FileParts batch;
  for (int64_t room = kPayloadBytes; room > 0 && !left_->empty();) {
    proto::FilePart& part = *batch.add_parts();
    RETURN_IF_ERROR(ReadPart(room, part));
    room -= part.SpaceUsedLong();
  }
  return batch;
}

absl::Status WriteParts(const Path& folder, const proto::FileParts& parts, Durability durability) {
  for (const proto::FilePart& part : parts.parts()) RETURN_IF_ERROR(WritePart(folder, part, durability));
  return absl::OkStatus();
}

}  // namespace halyard
