// How fast the default tuner finds good settings, replayed on recorded learning curves.
//
// A table is CSV, plain or gzip, with a header. Each row has a run's settings, all positive, and then its validation
// loss after each of 50 epochs. A setting trains like the run that is nearest on logarithmic scales. Regret is 0 at the
// table's lowest loss and 1 at the median run's lowest.
#include <Eigen/Core>
#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/console.h"
#include "data/input_file.h"
#include "host/arguments.h"
#include "tools/bench/tuner_bench.h"

namespace halyard {
namespace {

constexpr char kHelp[] = "usage: tuner_replay TABLE... [--seeds=20] [--tune=JSON]";
constexpr int kEpochs = 50;
constexpr int kMarkEpochs = 50;
constexpr int kBudget = 1000;

struct Table {
  Eigen::ArrayXXd points;
  Eigen::ArrayXXd curves;
  double lowest = 0;
  double median = 0;
};

absl::StatusOr<Table> ReadTable(const Path& path) {
  ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  ASSIGN_OR_RETURN(const absl::string_view text, file.Peek(INT32_MAX));
  const std::vector<absl::string_view> lines = absl::StrSplit(text, '\n', absl::SkipWhitespace());
  const int columns = lines.empty() ? 0 : std::ranges::count(lines[0], ',') + 1;
  if (lines.size() < 3 || columns <= kEpochs)
    return BadInput(path.string(), " needs runs with settings and ", kEpochs, " losses");
  Eigen::ArrayXXd cells(lines.size() - 1, columns);
  for (int row = 0; row < cells.rows(); ++row) {
    const std::vector<absl::string_view> fields = absl::StrSplit(lines[row + 1], ',');
    for (int column = 0; column < columns; ++column) {
      if (fields.size() != columns || !absl::SimpleAtod(fields[column], &cells(row, column))) {
        return BadInput(path.string(), ": run ", row + 1, " is not ", columns, " numbers");
      }
    }
  }
  const Eigen::ArrayXXd logs = cells.leftCols(columns - kEpochs).log();
  const Eigen::ArrayXXd above_least = logs.rowwise() - logs.colwise().minCoeff();
  Table table = {above_least.rowwise() / above_least.colwise().maxCoeff(), cells.rightCols(kEpochs)};
  table.curves = table.curves.isNaN().select(INFINITY, table.curves);
  Eigen::ArrayXd lowest = table.curves.rowwise().minCoeff();
  std::sort(lowest.begin(), lowest.end());
  table.lowest = lowest[0];
  table.median = (lowest[(lowest.size() - 1) / 2] + lowest[lowest.size() / 2]) / 2;
  return table;
}

// Adds the regret at each mark. As in a real trial, the tuner hears the loss of a rung's last epoch, and a run ends at
// its first loss that is not finite.
void Replay(const Table& table, int seed, const Json& tune, std::vector<double>& regrets) {
  Json more = {{"training", {{"epochs", kEpochs}}}, {"tune", {{"max_trials", kBudget}}}};
  more["tune"].merge_patch(tune);
  Tuner tuner = TunerOfCube(table.points.cols(), seed, more);
  double best = INFINITY;
  for (int spent = 0; spent < kBudget;) {
    const Assignment assignment = tuner.Ask().value();
    const Trial& trial = tuner.trials()[assignment.trial];
    const Eigen::Map<const Eigen::Array<double, 1, Eigen::Dynamic>> point(trial.setting.data(), trial.setting.size());
    Eigen::Index run = 0;
    (table.points.rowwise() - point).square().rowwise().sum().minCoeff(&run);
    double loss = 0;
    for (int epoch = trial.reached(); epoch < assignment.budget && spent < kBudget && std::isfinite(loss); ++epoch) {
      loss = table.curves(run, epoch);
      best = std::min(best, loss);
      if (++spent % kMarkEpochs == 0)
        regrets[spent / kMarkEpochs - 1] += std::min(1.0, (best - table.lowest) / (table.median - table.lowest));
    }
    tuner.Tell(assignment, loss);
    tuner.TakeLosers();
  }
}

absl::Status Main(const Words& words) {
  ASSIGN_OR_RETURN(const Arguments arguments, Arguments::Parse(words, {"seeds", "tune"}));
  ASSIGN_OR_RETURN(const std::optional<int> seeds, arguments.Number("seeds"));
  ASSIGN_OR_RETURN(const Json tune, In("--tune", ParseJson(arguments.Text("tune").value_or("{}"))));
  if (arguments.rest().empty() || seeds.value_or(1) < 1) return BadInput(kHelp);
  std::vector<double> regrets(kBudget / kMarkEpochs);
  int runs = 0;
  for (const std::string& name : arguments.rest()) {
    ASSIGN_OR_RETURN(const Table table, ReadTable(Resolve(CallerFolder(), name)));
    for (int seed = 0; seed < seeds.value_or(20); ++seed) Replay(table, runs++, tune, regrets);
  }
  Json report;
  for (size_t mark = 0; mark < regrets.size(); ++mark) {
    report["epochs"].push_back((mark + 1) * kMarkEpochs);
    report["regret"].push_back(std::round(regrets[mark] / runs * 1e4) / 1e4);
  }
  Say(JsonText(report));
  return absl::OkStatus();
}

}  // namespace
}  // namespace halyard

int main(int argc, char** argv) {
  const halyard::Words words(argv + 1, argv + argc);
  return halyard::AsksForHelp(words) ? halyard::Help(halyard::kHelp) : halyard::Conclude(halyard::Main(words));
}
