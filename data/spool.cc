#include "data/spool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

#include <cstdlib>

#include "base/text.h"
#include "storage/scratch_file.h"

namespace halyard {
namespace {

constexpr int64_t kPieceBytes = 256 << 10;
// What is left of a disk for everything else on the machine, the job's checkpoints among it.
constexpr int64_t kSpareDiskBytes = 256 << 20;

absl::Status OnDisk(const absl::Status& status) {
  if (status.ok()) return status;
  return Failure("data that is over data.max_memory_bytes goes to ", ScratchDisk().string(), ": ", status.message(),
                 "; set TMPDIR to a folder with room");
}

absl::StatusOr<Descriptor> NewDiskFile() {
  absl::StatusOr<Descriptor> file = NewScratchFile();
  RETURN_IF_ERROR(OnDisk(file.status()));
  return file;
}

absl::Status WriteToDisk(const Descriptor& file, absl::string_view bytes) {
  struct statvfs disk{};
  if (fstatvfs(file.get(), &disk) == 0 && disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < kSpareDiskBytes) {
    return OnDisk(Failure("less than ", ByteSize(kSpareDiskBytes), " is free there"));
  }
  return OnDisk(WriteAll(file, bytes, "a file"));
}

}  // namespace

Spool::Spool(MemoryBudget& budget, Descriptor file)
    : budget_(&budget), file_(std::move(file)), buffer_(kPieceBytes), hash_(XXH3_createState(), XXH3_freeState) {
  XXH3_64bits_reset(hash_.get());
}

absl::StatusOr<Spool> Spool::Create(MemoryBudget& budget) {
  Descriptor file(memfd_create("halyard-data", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file.valid()) return SystemFailure("cannot create shared memory");
  return Spool(budget, std::move(file));
}

absl::Status Spool::FlushAndAppend(absl::string_view bytes) {
  RETURN_IF_ERROR(Flush());
  return bytes.size() > buffer_.size() / 2 ? Write(bytes) : Append(bytes);
}

absl::Status Spool::Flush() { return Write({buffer_.data(), static_cast<size_t>(std::exchange(buffered_, 0))}); }

absl::Status Spool::Write(absl::string_view bytes) {
  if (in_memory_ && std::ssize(bytes) > budget_->left) RETURN_IF_ERROR(MoveToDisk());
  RETURN_IF_ERROR(in_memory_ ? WriteAll(file_, bytes, "the data to shared memory") : WriteToDisk(file_, bytes));
  if (in_memory_) budget_->left -= bytes.size();
  written_ += bytes.size();
  XXH3_64bits_update(hash_.get(), bytes.data(), bytes.size());
  return absl::OkStatus();
}

absl::Status Spool::MoveToDisk() {
  ASSIGN_OR_RETURN(Descriptor disk, NewDiskFile());
  RETURN_IF_ERROR(ReadWritten(1, /*discard=*/true, [&](const char* piece, int64_t bytes) {
    return WriteToDisk(disk, {piece, static_cast<size_t>(bytes)});
  }));
  file_ = std::move(disk);
  in_memory_ = false;
  return absl::OkStatus();
}

absl::Status Spool::Read(int64_t unit, bool discard, Visitor visit) {
  RETURN_IF_ERROR(Flush());
  return ReadWritten(unit, discard, visit);
}

absl::Status Spool::ReadWritten(int64_t unit, bool discard, Visitor visit) {
  // Holes are punched a few large ones at a time: each is costly on a disk, and frees only the pages wholly inside it.
  const int64_t hole_bytes = in_memory_ ? 1 << 20 : 256 << 20;
  std::vector<char> piece(std::max<int64_t>(kPieceBytes / unit, 1) * unit);
  for (int64_t at = 0, freed = 0; at < written_;) {
    const int64_t bytes = std::min<int64_t>(piece.size(), written_ - at);
    RETURN_IF_ERROR(ReadAt(file_, at, piece.data(), bytes));
    at += bytes;
    if (const int64_t end = at / hole_bytes * hole_bytes; discard && end > freed) {
      fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, freed, end - freed);
      freed = end;
    }
    if (discard && in_memory_) budget_->left += bytes;
    RETURN_IF_ERROR(visit(piece.data(), bytes));
  }
  return absl::OkStatus();
}

absl::StatusOr<Spool::Finished> Spool::Finish() && {
  RETURN_IF_ERROR(Flush());
  if (in_memory_) {
    // Older kernels and some sandboxes lack the write seal; readers map read-only regardless.
    fcntl(file_.get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
    if (fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0)
      return SystemFailure("cannot seal shared memory");
  }
  return Finished{std::move(file_), XXH3_64bits_digest(hash_.get())};
}

bool Spool::IsInMemory(const Descriptor& file) {
  const int seals = fcntl(file.get(), F_GET_SEALS);
  return seals > 0 && (seals & F_SEAL_SHRINK) != 0;
}

absl::Status ReadAt(const Descriptor& file, int64_t offset, char* out, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = TEMP_FAILURE_RETRY(pread(file.get(), out + done, bytes - done, offset + done));
    if (count <= 0)
      return count < 0 ? SystemFailure("cannot read the decoded data") : Failure("the decoded data is short");
    done += count;
  }
  return absl::OkStatus();
}

}  // namespace halyard
