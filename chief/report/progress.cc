#include "chief/report/progress.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/console.h"
#include "base/text.h"

namespace halyard {
namespace {

constexpr double kDrawSeconds = 0.1;
constexpr double kPrintSeconds = 5;
constexpr size_t kMostStretches = 10000;

}  // namespace

std::string MetricsText(const Json& metrics) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : metrics.items()) {
    if (value.is_number()) parts.push_back(absl::StrFormat("%s %#.4g", name, value.get<double>()));
  }
  return absl::StrJoin(parts, "  ");
}

std::string Bar(double fraction) {
  constexpr int kWidth = 14;
  std::string bar(std::clamp(fraction, 0.0, 1.0) * kWidth, '=');
  bar += '>';
  bar.resize(kWidth, ' ');
  return absl::StrCat("[", bar, "]");
}

ProgressBoard::~ProgressBoard() { ShowStatusLines(""); }

void ProgressBoard::SetHeading(std::string heading) {
  const std::lock_guard lock(mutex_);
  heading_ = std::move(heading);
  Draw();
}

double ProgressBoard::ExamplesPerSecond() const {
  const std::lock_guard lock(mutex_);
  double seconds = earlier_busy_seconds_;
  for (const auto& [begin, end] : busy_) seconds += end - begin;
  return seconds > 0 ? examples_ / seconds : 0;
}

void ProgressBoard::Draw() {
  Stopwatch& since = OutputIsTerminal() ? since_drawn_ : since_printed_;
  if (since.Seconds() < (OutputIsTerminal() ? kDrawSeconds : kPrintSeconds)) return;
  since.Restart();
  std::vector<absl::string_view> shown = {heading_};
  shown.append_range(lines_);
  std::erase(shown, "");
  (OutputIsTerminal() ? ShowStatusLines : Say)(absl::StrJoin(shown, "\n"));
}

ProgressLine::ProgressLine(ProgressBoard& board, const std::string& name)
    : board_(board), prefix_(name.empty() ? "" : name + ": ") {
  const std::lock_guard lock(board_.mutex_);
  line_ = board_.lines_.emplace(board_.lines_.end());
}

ProgressLine::~ProgressLine() {
  const std::lock_guard lock(board_.mutex_);
  board_.lines_.erase(line_);
}

void ProgressLine::Start(int64_t step) {
  if (prefix_.empty() && step > 0) Say(absl::StrCat("continuing from step ", Grouped(step)));
  first_step_ = step;
  since_start_.Restart();
}

void ProgressLine::Advance(const LeaseReport& report) {
  last_ = report;
  const double seconds = since_start_.Seconds();
  const double left = std::clamp(seconds / (report.step - first_step_) * (report.last_step - report.step), 0.0,
                                 std::max(0.0, report.seconds_allowed));
  const double done = std::max(static_cast<double>(report.step) / report.last_step, seconds / (seconds + left));
  const std::lock_guard lock(board_.mutex_);
  *line_ =
      absl::StrFormat("%s%s epoch %.2f  loss %#.4g  %s ex/s  %s left", prefix_,
                      OutputIsTerminal() ? Bar(done) : absl::StrCat("step ", Grouped(report.step), " "), report.epochs,
                      report.loss, Grouped(report.lease_examples / report.lease_seconds), TimeSpan(left));
  board_.examples_ += report.lease_examples;
  const double now = board_.clock_.Seconds();
  double begin = now - report.lease_seconds;
  for (; !board_.busy_.empty() && board_.busy_.back().second >= begin; board_.busy_.pop_back()) {
    begin = std::min(begin, board_.busy_.back().first);
  }
  board_.busy_.emplace_back(begin, now);
  if (board_.busy_.size() > kMostStretches) {
    board_.earlier_busy_seconds_ += board_.busy_.front().second - board_.busy_.front().first;
    board_.busy_.pop_front();
  }
  board_.Draw();
}

void ProgressLine::Evaluated(const Json& metrics) {
  if (!prefix_.empty()) return;
  Say(absl::StrFormat("step %s  epoch %.4g  %s", Grouped(last_.step), last_.epochs, MetricsText(metrics)));
}

}  // namespace halyard
