#include "nn/backend/cuda/emulated/threads.h"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <cstdio>
#include <cstring>
#include <utility>
#include <vector>

namespace halyard::cuda::emulated {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kNanByte = 0xff;

void Require(bool holds, const char* fault) {
  if (holds) return;
  std::fprintf(stderr, "emulated kernel: %s\n", fault);
  std::abort();
}

struct Barrier {
  void OpenIf(int expected) {
    if (waiting == expected) waiting = 0, ++openings;
  }
  int waiting = 0;
  int64_t openings = 0;
};

struct Thread {
  boost::context::fiber own, scheduler;
  bool ended = true;
  std::vector<std::pair<Chunk*, Chunk>> copies;
};

struct Warp {
  Barrier barrier;
  // A thread may give its next values while others still read the last.
  Registers shared[2][kWarpThreads];
};

struct Running {
  const absl::FunctionRef<void()>* body;
  int shared_bytes, alive;
  // Of threads arriving at a barrier or at their end.
  int64_t events = 0;
  Barrier barrier;
  Thread threads[kMostThreads];
  Warp warps[kMostThreads / kWarpThreads];
};

// Its fibers never end.
Running& running = *new Running;

void Yield() {
  Thread& thread = running.threads[threadIdx.x];
  thread.scheduler = std::move(thread.scheduler).resume();
}

void Await(Barrier& barrier, int expected) {
  const int64_t before = barrier.openings;
  ++running.events, ++barrier.waiting;
  barrier.OpenIf(expected);
  while (barrier.openings == before) Yield();
}

[[noreturn]] boost::context::fiber RunThreads(boost::context::fiber&& scheduler) {
  Thread& thread = running.threads[threadIdx.x];
  thread.scheduler = std::move(scheduler);
  for (;; Yield()) {
    (*running.body)();
    thread.ended = true;
    thread.copies.clear();
    ++running.events;
    running.barrier.OpenIf(--running.alive);
  }
}

void RunWarp(std::span<Thread> warp) {
  for (int64_t seen = -1; std::exchange(seen, running.events) != running.events;) {
    for (Thread& thread : warp) {
      if (thread.ended) continue;
      threadIdx.x = &thread - running.threads;
      if (!thread.own) thread.own = boost::context::fiber(&RunThreads);
      thread.own = std::move(thread.own).resume();
    }
  }
}

void RunBlock() {
  std::memset(shared_chunks, kNanByte, running.shared_bytes);
  const std::span threads(running.threads, blockDim.x);
  for (Thread& thread : threads) thread.ended = false;
  for (running.alive = threads.size(); running.alive > 0;) {
    const int64_t before = running.events;
    for (size_t first = 0; first < threads.size(); first += kWarpThreads) RunWarp(threads.subspan(first, kWarpThreads));
    Require(running.events != before, "its threads wait for each other forever");
  }
}

}  // namespace

void RunGrid(dim3 blocks, Block block, absl::FunctionRef<void()> thread) {
  Require(block.threads > 0 && block.threads <= kMostThreads && block.threads % kWarpThreads == 0, "bad block");
  Require(block.shared_bytes <= kMostSharedBytes, "too much shared memory");
  Require(std::min({blocks.x, blocks.y, blocks.z}) > 0 && std::max(blocks.y, blocks.z) <= UINT16_MAX, "bad grid");
  gridDim = blocks, blockDim = dim3(block.threads);
  running.body = &thread, running.shared_bytes = block.shared_bytes;
  for (blockIdx.z = 0; blockIdx.z < blocks.z; ++blockIdx.z) {
    for (blockIdx.y = 0; blockIdx.y < blocks.y; ++blockIdx.y) {
      for (blockIdx.x = 0; blockIdx.x < blocks.x; ++blockIdx.x) RunBlock();
    }
  }
}

void AwaitBlock() { Await(running.barrier, running.alive); }

std::span<const Registers, kWarpThreads> ShareInWarp(const Registers& own) {
  Warp& warp = running.warps[threadIdx.x / kWarpThreads];
  auto& shared = warp.shared[warp.barrier.openings % 2];
  shared[threadIdx.x % kWarpThreads] = own;
  Await(warp.barrier, kWarpThreads);
  return shared;
}

void CopyLater(Chunk* to, Chunk value) {
  const size_t end = (to + 1 - shared_chunks) * int64_t{sizeof(Chunk)};
  Require(to >= shared_chunks && end <= running.shared_bytes, "copy outside shared memory");
  std::memset(to, kNanByte, sizeof *to);
  running.threads[threadIdx.x].copies.emplace_back(to, value);
}

void FinishCopies() {
  auto& copies = running.threads[threadIdx.x].copies;
  for (const auto& [to, value] : copies) *to = value;
  copies.clear();
}

}  // namespace halyard::cuda::emulated
