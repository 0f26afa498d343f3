// Page-aligned memory, private or shared between the processes of a machine. All of it starts as zeros.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/files.h"

namespace halyard {

// Offsets into segments are multiples of this, the largest page size in use.
inline constexpr int64_t kPageBytes = 64 << 10;

// Owns a range of addresses.
class Mapping {
 public:
  Mapping() = default;
  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept;
  ~Mapping();

  // Private memory, on huge pages where the kernel allows.
  static absl::StatusOr<Mapping> Allocate(int64_t bytes);

  // The same, but on huge pages only where the unused part of the last one counts for little.
  static absl::StatusOr<Mapping> AllocateTightly(int64_t bytes);

  // A read-only view of another process's segment.
  static absl::StatusOr<Mapping> View(const Descriptor& segment, int64_t offset, int64_t bytes);

  // Replaces this range's pages from `at` on with a read-only view of a segment's first `bytes`.
  absl::Status Overlay(int64_t at, const Descriptor& segment, int64_t bytes);

  // Makes tight memory at least this large, and at least twice as large as it was, without copying. It may move.
  absl::Status Grow(int64_t bytes);

  // Gives the pages of private memory from this byte on back to the system.
  void Release(int64_t from);

  template <typename T = std::byte>
  T* data(int64_t byte_offset = 0) const {
    return reinterpret_cast<T*>(start_ + byte_offset);
  }
  int64_t bytes() const { return bytes_; }

 private:
  friend class Segment;
  static absl::StatusOr<Mapping> Map(int64_t bytes, int protection, int flags, int fd, int64_t offset);

  std::byte* start_ = nullptr;
  int64_t bytes_ = 0;
};

// Memory that its creator writes and that other processes can read through its descriptor. It has no name, so it
// ends with the last process that holds it, and seals stop everyone else from writing or resizing it.
class Segment {
 public:
  static absl::StatusOr<Segment> Create(int64_t bytes);

  const Descriptor& descriptor() const { return descriptor_; }
  const Mapping& memory() const { return memory_; }

 private:
  Descriptor descriptor_;
  Mapping memory_;
};

}  // namespace halyard
