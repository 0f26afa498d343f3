#include "chief/web/curves.h"

#include <fstream>

#include "absl/strings/numbers.h"
#include "chief/report/settings.h"
#include "job/proto_json.h"

namespace halyard {
namespace {

constexpr size_t kMostKinds = 16;

// With its number, from 1.
using Line = std::pair<int64_t, std::string>;

// Keeps every n-th line, and doubles n whenever there are too many.
class Sample {
 public:
  void Add(const Line& line, size_t most) {
    last_ = line;
    if (seen_++ % stride_ != 0) return;
    kept_.push_back(line);
    if (kept_.size() <= most) return;
    for (size_t i = 1; 2 * i < kept_.size(); ++i) kept_[i] = std::move(kept_[2 * i]);
    kept_.resize((kept_.size() + 1) / 2);
    stride_ *= 2;
  }

  void CopyTo(std::map<int64_t, std::string>& lines) const {
    lines.insert(kept_.begin(), kept_.end());
    lines.insert(last_);
  }

 private:
  std::vector<Line> kept_;
  Line last_;
  int64_t seen_ = 0;
  int64_t stride_ = 1;
};

// Its names, found without parsing it, which would take most of the time.
void FindKind(const std::string& line, std::string& kind) {
  kind.clear();
  for (size_t open = line.find('"'); open != std::string::npos;) {
    const size_t close = line.find('"', open + 1);
    if (close == std::string::npos) return;
    kind.append(line, open, close - open);
    open = line.find('"', close + 1);
  }
}

// Six digits are more than a chart shows, and halve the page.
Json Rounded(double number) { return absl::SimpleAtod(absl::StrCat(number), &number) ? NumberJson(number) : Json(); }

}  // namespace

Json ReadCurves(const Path& file, size_t most_points, size_t most_metrics) {
  // Lines of each kind are thinned apart, so that rare evaluations are not lost among the others.
  std::map<std::string, Sample> samples;
  std::ifstream stream(file);
  std::string kind;
  for (Line line = {1, ""}; std::getline(stream, line.second) && !stream.eof(); ++line.first) {
    FindKind(line.second, kind);
    if (samples.size() >= kMostKinds && !samples.contains(kind)) kind.clear();
    samples[kind].Add(line, most_points);
  }
  std::map<int64_t, std::string> lines;
  for (const auto& [name, sample] : samples) sample.CopyTo(lines);

  Json curves = Json::object();
  for (const auto& [number, text] : lines) {
    const Json record = ParseJson(text).value_or(Json());
    if (!record.is_object()) continue;
    const double step = record.contains("budget") ? number : NumberIn(record, "step", number);
    const Json measurements = MeasurementsIn(record);
    for (const auto& [name, value] : measurements.items()) {
      if (name == "epoch" || (curves.size() >= most_metrics && !curves.contains(name))) continue;
      curves[name].push_back(Json::array({NumberJson(step), Rounded(NumberIn(record, "epoch", step)),
                                          Rounded(NumberIn(record, "seconds")), Rounded(value)}));
    }
  }
  return curves;
}

}  // namespace halyard
