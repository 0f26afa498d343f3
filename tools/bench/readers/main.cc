#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/console.h"
#include "base/hash.h"
#include "data/augmenter.h"
#include "data/load.h"
#include "data/pager.h"
#include "data/testing/data_spec_text.h"
#include "host/arguments.h"
#include "tools/bench/readers/samples.h"

namespace halyard {
namespace {

constexpr char kHelp[] = R"(usage: readers [--megabytes=N] [--only=TEXT] [--repeats=N] [--stream]

Writes a sample of each format to $TMPDIR, and times on one core all that a job does with it before its first step:
reading, decoding, learning vocabularies and statistics, and storing the examples. It prints the median.

  --only=TEXT   the samples whose names hold this
  --stream      keeps the examples on disk, with a window of 32 MiB, and also times a shuffled epoch from a cold cache)";

struct Options {
  int64_t bytes;
  int repeats;
  bool stream;
};

double PeakMebibytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes / 1024;
}

// Copies out every example, as a replica does. Returns the seconds.
double TimeEpoch(Dataset dataset, std::optional<Augmenter> augmenter) {
  constexpr int64_t kBatch = 128;
  fsync(dataset.descriptor().get());
  posix_fadvise(dataset.descriptor().get(), 0, 0, POSIX_FADV_DONTNEED);
  const Stopwatch watch;
  Pager pager(std::make_shared<Dataset>(std::move(dataset)), {.window_bytes = 32 << 20});
  const Examples examples = pager.dataset().examples();
  std::vector<char> copy(examples.row_bytes);
  std::vector<float> labels(kBatch);
  uint32_t rows[kBatch];
  for (int64_t first = 0; first < examples.count; first += kBatch) {
    const int64_t count = std::min(kBatch, examples.count - first);
    pager.Rows({0, first, count}, rows);
    for (int64_t i = 0; i < count; ++i) {
      const char* row = static_cast<const char*>(examples.features) + rows[i] * examples.row_bytes;
      augmenter ? augmenter->Apply(row, first + i, copy.data()) : void(std::memcpy(copy.data(), row, copy.size()));
      labels[i] = examples.labels[rows[i]];
    }
    asm volatile("" : : "r"(copy.data()), "r"(labels.data()) : "memory");
  }
  return watch.Seconds();
}

absl::Status Measure(const Sample& sample, const Path& folder, const Options& options) {
  ASSIGN_OR_RETURN(const int64_t bytes, sample.write(folder, options.bytes));
  ASSIGN_OR_RETURN(proto::Data data, DataSpecFromText("{" + sample.spec + "}", folder));
  if (options.stream) data.set_max_memory_bytes(0);
  // Starts the peak anew, without what writing the sample took.
  std::ofstream("/proc/self/clear_refs") << 5;
  std::vector<double> times;
  Dataset dataset;
  for (int i = 0; i < options.repeats; ++i) {
    dataset = Dataset();
    const Stopwatch watch;
    ASSIGN_OR_RETURN(LoadedData loaded, LoadData(data, {.quiet = true}));
    times.push_back(watch.Seconds());
    dataset = std::move(loaded.train);
  }
  std::ranges::sort(times);
  const double seconds = times[times.size() / 2];
  const double examples = dataset.info().examples();
  std::string line = absl::StrFormat("%-18s %7.1f MB %8.4f s %6.0f MB/s %9.0f examples/s", sample.name, bytes / 1e6,
                                     seconds, bytes / 1e6 / seconds, examples / seconds);
  if (options.stream) absl::StrAppendFormat(&line, "  peak %3.0f MiB", PeakMebibytes());
  proto::Augment crop_and_flip;
  crop_and_flip.set_pad_and_crop(4);
  crop_and_flip.set_flip(proto::Augment::horizontal);
  absl::StatusOr<Augmenter> augmenter = Augmenter::Create(crop_and_flip, dataset.examples());
  const double epoch = TimeEpoch(std::move(dataset), augmenter.ok() ? std::optional(*augmenter) : std::nullopt);
  absl::StrAppendFormat(&line, "  | epoch %9.0f examples/s", examples / epoch);
  if (options.stream) absl::StrAppendFormat(&line, "  peak %3.0f MiB", PeakMebibytes());
  Say(line + (augmenter.ok() ? "  cropped and flipped" : ""));
  return absl::OkStatus();
}

// In a process of its own, so that each sample's memory is measured alone.
absl::Status MeasureApart(const Sample& sample, const Options& options) {
  const Path folder = std::filesystem::temp_directory_path() / ("halyard-readers-" + UniqueId());
  RETURN_IF_ERROR(MakeFolders(folder));
  const absl::Cleanup remove = [&] { RemoveTree(folder).IgnoreError(); };
  const pid_t child = fork();
  if (child == 0) _exit(Conclude(Measure(sample, folder, options)));
  int status = 1;
  if (child > 0) waitpid(child, &status, 0);
  return status == 0 ? absl::OkStatus() : Failure("could not measure ", sample.name);
}

absl::Status Main(const Words& words) {
  ASSIGN_OR_RETURN(const Arguments arguments, Arguments::Parse(words, {"megabytes", "only", "repeats"}, {"stream"}));
  ASSIGN_OR_RETURN(const std::optional<int> megabytes, arguments.Number("megabytes"));
  ASSIGN_OR_RETURN(const std::optional<int> repeats, arguments.Number("repeats"));
  const Options options = {megabytes.value_or(100) * int64_t{1'000'000}, repeats.value_or(3), arguments.Has("stream")};
  if (options.bytes < 1 || options.repeats < 1 || !arguments.rest().empty()) return BadInput(kHelp);
  cpu_set_t one_core{};
  CPU_SET(sched_getcpu(), &one_core);
  if (sched_setaffinity(0, sizeof one_core, &one_core) != 0) return SystemFailure("cannot keep to one core");
  for (const Sample& sample : Samples()) {
    if (absl::StrContains(sample.name, arguments.Text("only").value_or("")))
      RETURN_IF_ERROR(MeasureApart(sample, options));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace halyard

int main(int argc, char** argv) {
  const halyard::Words words(argv + 1, argv + argc);
  return halyard::AsksForHelp(words) ? halyard::Help(halyard::kHelp) : halyard::Conclude(halyard::Main(words));
}
