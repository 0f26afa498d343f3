#include "base/trace.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <utility>

namespace halyard {
namespace {

constexpr int kMostFineSpans = 2000;
// For a host whose chief has gone, and takes no more.
constexpr size_t kMostSpans = 20000;

std::atomic<bool> tracing = false;
std::atomic<int> fine_spans = 0;

struct Recording {
  std::mutex mutex;
  std::vector<TraceSpan> spans;
  std::vector<bool> numbers_in_use;
};

Recording& TheRecording() {
  static auto* const recording = new Recording;
  return *recording;
}

// Each trial has new threads, which would otherwise each take a row of the timeline.
class ThreadNumber {
 public:
  ThreadNumber() {
    const std::lock_guard lock(TheRecording().mutex);
    std::vector<bool>& in_use = TheRecording().numbers_in_use;
    value_ = std::find(in_use.begin(), in_use.end(), false) - in_use.begin();
    in_use.resize(std::max<size_t>(in_use.size(), value_ + 1));
    in_use[value_] = true;
  }

  ~ThreadNumber() {
    const std::lock_guard lock(TheRecording().mutex);
    TheRecording().numbers_in_use[value_] = false;
  }

  int value() const { return value_; }

 private:
  int value_;
};

}  // namespace

int64_t NowNanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void StartTracing() { tracing = true; }

bool IsTracing() { return tracing.load(std::memory_order_relaxed); }

void RecordSpan(std::string name, int64_t begin, int64_t end, bool fine) {
  if (fine && fine_spans.load(std::memory_order_relaxed) >= kMostFineSpans) return;
  if (fine && fine_spans.fetch_add(1) >= kMostFineSpans) return;
  thread_local const ThreadNumber thread;
  Recording& recording = TheRecording();
  const std::lock_guard lock(recording.mutex);
  if (recording.spans.size() < kMostSpans)
    recording.spans.push_back({std::move(name), thread.value(), begin, end, fine});
}

std::vector<TraceSpan> TakeSpans() {
  const std::lock_guard lock(TheRecording().mutex);
  fine_spans = 0;
  return std::exchange(TheRecording().spans, {});
}

BusyTime::Scope::~Scope() {
  const int64_t end = NowNanoseconds();
  total_.nanoseconds_.fetch_add(end - begin_, std::memory_order_relaxed);
  if (IsTracing()) RecordSpan(name_, begin_, end, /*fine=*/true);
}

}  // namespace halyard
