#include "tensor/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/portable.h"
#include "base/text.h"

namespace halyard {
namespace {

constexpr int64_t kHugePageBytes = 2 << 20;
constexpr int64_t kLeastTightHugeBytes = 8 * kHugePageBytes;

void AdviseTightly(const Mapping& mapping) {
  madvise(mapping.data(), mapping.bytes(), mapping.bytes() >= kLeastTightHugeBytes ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

// Reading past a segment's end would be a bus error.
absl::Status CheckHolds(const Descriptor& segment, int64_t bytes) {
  struct stat info{};
  if (fstat(segment.get(), &info) != 0) return SystemFailure("cannot read a shared segment");
  return info.st_size >= bytes ? absl::OkStatus() : Failure("a shared segment is smaller than announced");
}

}  // namespace

Mapping& Mapping::operator=(Mapping&& other) noexcept {
  std::swap(start_, other.start_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Mapping::~Mapping() {
  if (start_ != nullptr) munmap(start_, bytes_);
}

absl::StatusOr<Mapping> Mapping::Map(int64_t bytes, int protection, int flags, int fd, int64_t offset) {
  Mapping mapping;
  if (bytes == 0) return mapping;
  void* start = mmap(nullptr, bytes, protection, flags, fd, offset);
  if (start == MAP_FAILED) return SystemFailure("cannot map " + ByteSize(bytes) + " of memory");
  mapping.start_ = static_cast<std::byte*>(start);
  mapping.bytes_ = bytes;
  return mapping;
}

absl::StatusOr<Mapping> Mapping::Allocate(int64_t bytes) {
  // The kernel aligns a range to huge pages when its length is a multiple of one.
  const bool huge = bytes >= kHugePageBytes / 2;
  ASSIGN_OR_RETURN(Mapping mapping, Map(RoundUp(bytes, huge ? kHugePageBytes : kPageBytes), PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (huge) madvise(mapping.start_, mapping.bytes_, MADV_HUGEPAGE);
  return mapping;
}

absl::StatusOr<Mapping> Mapping::AllocateTightly(int64_t bytes) {
  ASSIGN_OR_RETURN(Mapping mapping, Map(RoundUp(bytes, bytes >= kLeastTightHugeBytes ? kHugePageBytes : kPageBytes),
                                        PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  AdviseTightly(mapping);
  return mapping;
}

absl::Status Mapping::Grow(int64_t bytes) {
  if (bytes <= bytes_) return absl::OkStatus();
  ASSIGN_OR_RETURN(Mapping larger, AllocateTightly(std::max(bytes, 2 * bytes_)));
  if (bytes_ > 0 && mremap(start_, bytes_, larger.bytes_, MREMAP_MAYMOVE | MREMAP_FIXED, larger.start_) == MAP_FAILED) {
    return SystemFailure("cannot map " + ByteSize(larger.bytes_) + " of memory");
  }
  start_ = std::exchange(larger.start_, nullptr);
  bytes_ = larger.bytes_;
  // The old range has brought its advice along.
  AdviseTightly(*this);
  return absl::OkStatus();
}

void Mapping::Release(int64_t from) {
  from = RoundUp(from, kPageBytes);
  if (from < bytes_) madvise(start_ + from, bytes_ - from, MADV_DONTNEED);
}

absl::StatusOr<Mapping> Mapping::View(const Descriptor& segment, int64_t offset, int64_t bytes) {
  RETURN_IF_ERROR(CheckHolds(segment, offset + bytes));
  return Map(bytes, PROT_READ, MAP_SHARED, segment.get(), offset);
}

absl::Status Mapping::Overlay(int64_t at, const Descriptor& segment, int64_t bytes) {
  if (bytes == 0) return absl::OkStatus();
  if (at + bytes > bytes_) return Failure("a shared segment does not fit its place");
  RETURN_IF_ERROR(CheckHolds(segment, bytes));
  const void* start = mmap(start_ + at, bytes, PROT_READ, MAP_SHARED | MAP_FIXED, segment.get(), 0);
  return start == MAP_FAILED ? SystemFailure("cannot map a shared segment") : absl::OkStatus();
}

absl::StatusOr<Segment> Segment::Create(int64_t bytes) {
  Segment segment;
  segment.descriptor_ = Descriptor(memfd_create("halyard", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const int fd = segment.descriptor_.get();
  if (fd < 0 || ftruncate(fd, bytes) != 0) {
    return SystemFailure("cannot create " + ByteSize(bytes) + " of shared memory");
  }
  ASSIGN_OR_RETURN(segment.memory_, Mapping::Map(bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
  // Older kernels and some sandboxes lack the write seal; readers map read-only regardless.
  fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
  if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) return SystemFailure("cannot seal shared memory");
  return segment;
}

}  // namespace halyard
