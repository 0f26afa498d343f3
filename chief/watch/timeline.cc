#include "chief/watch/timeline.h"

#include <unistd.h>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/console.h"
#include "base/machine.h"
#include "base/sleep.h"
#include "base/text.h"
#include "base/trace.h"
#include "chief/watch/glances.h"

namespace halyard {
namespace {

constexpr double kGatherSeconds = 0.1;
constexpr double kLastAnswerSeconds = 1;
// Viewers cope with a file of this many, which is about 100 MB.
constexpr int64_t kMostSpans = 1000000;
constexpr int64_t kMostFineSpans = 400000;
constexpr size_t kWriteBytes = 1 << 20;

struct Track {
  std::set<Member> members;
  std::string host;
  // What to add to its times, as the quickest exchange with it showed.
  int64_t offset = 0;
  int64_t quickest = std::numeric_limits<int64_t>::max();
  std::vector<TraceSpan> spans;

  std::string Name() const {
    const auto name = [](std::string* text, const Member& member) {
      *text += member.role == Role::kChief ? "chief" : member.Name();
    };
    return absl::StrCat(absl::StrJoin(members, ", ", name), " on ", host);
  }
};

// In eighths, which add up exactly. Viewers drop a span if rounding makes the one before it seem to end later.
double Microseconds(int64_t nanoseconds) { return std::floor(nanoseconds / 125.0) / 8; }

std::string Label(const char* kind, int process, int thread, const Json& arguments) {
  return JsonText({{"ph", "M"}, {"name", kind}, {"pid", process}, {"tid", thread}, {"args", arguments}});
}

}  // namespace

class Timeline::Store {
 public:
  // The chief's own process has the empty key, and any other its incarnation.
  void Introduce(const std::string& process, const Member& member, const std::string& host) {
    const std::lock_guard lock(mutex_);
    tracks_[process].members.insert(member);
    tracks_[process].host = host;
  }

  // A host that is slow to answer is not asked again meanwhile.
  bool BeginAsking(const std::shared_ptr<HostHandle>& host) {
    const std::lock_guard lock(mutex_);
    return asked_.insert(host).second;
  }

  void TakeAnswer(const std::weak_ptr<HostHandle>& host, const std::string& process, const Glimpse& glimpse) {
    const std::lock_guard lock(mutex_);
    Track& track = tracks_[process];
    if (const int64_t now = glimpse.sight.now(); glimpse.answered - glimpse.asked < track.quickest) {
      track.quickest = glimpse.answered - glimpse.asked;
      const bool same_clock = glimpse.asked <= now && now <= glimpse.answered;
      track.offset = same_clock ? 0 : glimpse.asked + track.quickest / 2 - now;
    }
    for (const proto::Sight::Span& span : glimpse.sight.spans()) {
      Keep({span.name(), span.thread(), span.begin(), span.end(), span.fine()}, track);
    }
    asked_.erase(host);
    answered_.notify_all();
  }

  void TakeOwn() {
    const std::lock_guard lock(mutex_);
    for (TraceSpan& span : TakeSpans()) Keep(std::move(span), tracks_[""]);
  }

  void AwaitAnswers() {
    std::unique_lock lock(mutex_);
    const auto is_gone = [](const std::weak_ptr<HostHandle>& entry) {
      const std::shared_ptr<HostHandle> host = entry.lock();
      return !host || host->lost();
    };
    answered_.wait_for(lock, std::chrono::duration<double>(kLastAnswerSeconds),
                       [&] { return std::ranges::all_of(asked_, is_gone); });
  }

  absl::Status Print(const ByteSink& write) {
    const std::lock_guard lock(mutex_);
    std::vector<const Track*> ordered;
    ordered.reserve(tracks_.size());
    for (const auto& [key, track] : tracks_) ordered.push_back(&track);
    std::ranges::stable_sort(ordered, {}, [](const Track* track) { return *track->members.begin(); });
    std::string text = R"({"displayTimeUnit":"ms","traceEvents":[)";
    for (int process = 1; process <= ordered.size(); ++process) {
      const Track& track = *ordered[process - 1];
      absl::StrAppend(&text, process == 1 ? "\n" : ",\n", Label("process_name", process, 0, {{"name", track.Name()}}),
                      ",\n", Label("process_sort_index", process, 0, {{"sort_index", process}}));
      for (const TraceSpan& span : track.spans) {
        const double begin = Microseconds(span.begin + track.offset - start_);
        // Viewers want a thread's id to be no other process's.
        absl::StrAppendFormat(&text, R"(,%s{"ph":"X","name":%s,"cat":"%s","pid":%d,"tid":%d,"ts":%.3f,"dur":%.3f})",
                              "\n", JsonText(span.name), span.fine ? "step" : "job", process,
                              int64_t{process} * 10000 + span.thread, begin,
                              Microseconds(span.end + track.offset - start_) - begin);
        if (text.size() >= kWriteBytes) RETURN_IF_ERROR(write(std::exchange(text, {})));
      }
    }
    if (spans_ == kMostSpans) Warn("note: the trace ends after its first " + Count(kMostSpans, "span"));
    return write(text + "\n]}\n");
  }

 private:
  void Keep(TraceSpan span, Track& track) {
    if (spans_ == kMostSpans || (span.fine && fine_spans_ == kMostFineSpans)) return;
    ++spans_;
    fine_spans_ += span.fine;
    track.spans.push_back(std::move(span));
  }

  const int64_t start_ = NowNanoseconds();
  std::mutex mutex_;
  std::condition_variable answered_;
  std::set<std::weak_ptr<HostHandle>, std::owner_less<>> asked_;
  std::map<std::string, Track> tracks_;
  int64_t spans_ = 0;
  int64_t fine_spans_ = 0;
};

Timeline::Timeline(const Roster& roster) : roster_(roster), store_(std::make_shared<Store>()) {
  StartTracing();
  store_->Introduce("", {Role::kChief, 0}, HostName());
  Gather();
  gatherer_ = std::jthread([this](const std::stop_token& stop) {
    while (SleepUnlessStopped(stop, kGatherSeconds)) Gather();
  });
}

void Timeline::Gather() {
  store_->TakeOwn();
  for (const std::shared_ptr<HostHandle>& host : roster_.Present()) {
    const proto::Hello& hello = host->hello();
    const bool is_own = hello.pid() == getpid() && hello.host_name() == HostName();
    store_->Introduce(is_own ? "" : hello.incarnation(), host->member(), hello.host_name());
    if (is_own || !store_->BeginAsking(host)) continue;
    SendGlance(*host, /*trace=*/true,
               [store = store_, asked = std::weak_ptr(host), process = hello.incarnation()](const Glimpse& glimpse) {
                 store->TakeAnswer(asked, process, glimpse);
               });
  }
}

absl::Status Timeline::Write(const Path& file) {
  gatherer_ = {};
  store_->AwaitAnswers();
  Gather();
  store_->AwaitAnswers();
  return ReplaceFile(file, [&](const ByteSink& write) { return store_->Print(write); });
}

}  // namespace halyard
