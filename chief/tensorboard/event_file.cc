#include "chief/tensorboard/event_file.h"

#include <fcntl.h>

#include <fstream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "chief/tensorboard/events.pb.h"
#include "data/readers/tfrecord_checksum.h"

namespace halyard {
namespace {

using tensorboard::Event;

constexpr std::string_view kNameStart = "events.out.tfevents.";
constexpr std::string_view kNameEnd = ".halyard";
constexpr uint64_t kLongestEvent = 16 << 20;
constexpr int kPreambleRecords = 3;
constexpr int kBuckets = 30;

Event EventAt(int64_t step) {
  Event event;
  event.set_wall_time(absl::ToUnixMicros(absl::Now()) * 1e-6);
  event.set_step(step);
  return event;
}

tensorboard::Value& AddValue(Event& event, const std::string& tag) {
  tensorboard::Value& value = *event.mutable_summary()->add_values();
  value.set_tag(tag);
  return value;
}

tensorboard::HParams& AddHParams(Event& event, const std::string& kind) {
  tensorboard::Value& value = AddValue(event, "_hparams_/" + kind);
  value.mutable_tensor()->set_type(1);
  value.mutable_tensor()->mutable_shape()->add_dimensions()->set_size(0);
  value.mutable_metadata()->mutable_plugin()->set_name("hparams");
  return *value.mutable_metadata()->mutable_plugin()->mutable_content();
}

template <typename Number>
std::string BytesOf(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string AsRecord(const std::string& content) {
  const std::string length = BytesOf<uint64_t>(content.size());
  return length + BytesOf(TfRecordChecksum(length)) + content + BytesOf(TfRecordChecksum(content));
}

std::string Preamble(const Json& parameters) {
  Event version = EventAt(0);
  version.set_file_version("brain.Event:2");
  Event restart = EventAt(0);
  restart.mutable_session_log()->set_status(1);
  Event session = EventAt(0);
  tensorboard::HParams::Start& start = *AddHParams(session, "session_start_info").mutable_start();
  start.set_time(session.wall_time());
  for (const auto& [name, json] : parameters.items()) {
    google::protobuf::Value& value = (*start.mutable_parameters())[name];
    if (json.is_boolean()) {
      value.set_bool_value(json);
    } else if (json.is_number()) {
      value.set_number_value(json);
    } else {
      value.set_string_value(json.is_string() ? json.get<std::string>() : JsonText(json));
    }
  }
  return AsRecord(version.SerializeAsString()) + AsRecord(restart.SerializeAsString()) +
         AsRecord(session.SerializeAsString());
}

// The length of the file up to its first record that is damaged or of a later step; 0 if that is in the preamble.
uint64_t BytesThrough(const Path& path, int64_t step) {
  std::ifstream file(path, std::ios::binary);
  uint64_t kept = 0;
  int records = 0;
  std::string record;
  Event event;
  for (uint64_t length = 0; file.read(reinterpret_cast<char*>(&length), sizeof length) && length <= kLongestEvent;) {
    record.resize(length + 2 * sizeof(uint32_t));
    if (!file.read(record.data(), record.size())) break;
    const std::string content = record.substr(sizeof(uint32_t), length);
    if (AsRecord(content).substr(sizeof length) != record || !event.ParseFromString(content) || event.step() > step) {
      break;
    }
    kept += sizeof length + record.size();
    ++records;
  }
  return records < kPreambleRecords ? 0 : kept;
}

// A file's name holds a time, by which TensorBoard orders them.
Path FileAt(const Path& folder, int64_t time) {
  return folder / absl::StrFormat("%s%010d%s", kNameStart, time, kNameEnd);
}

std::optional<int64_t> NewestTime(const Path& folder) {
  std::optional<int64_t> newest;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
    const std::string name = entry.path().filename();
    int64_t time = 0;
    if (name.starts_with(kNameStart) && absl::SimpleAtoi(name.substr(kNameStart.size(), 10), &time) &&
        entry.path() == FileAt(folder, time)) {
      newest = std::max(newest.value_or(time), time);
    }
  }
  return newest;
}

// A running TensorBoard never reads a file's bytes again, but it starts a run afresh when a newer file does.
absl::Status Supersede(const Path& old_file, uint64_t kept_bytes, const Path& new_file) {
  // TensorBoard would read any file with "tfevents" in its name.
  const Path partial = new_file.parent_path() / "events.partial";
  std::error_code error;
  std::filesystem::copy_file(old_file, partial, std::filesystem::copy_options::overwrite_existing, error);
  if (!error) std::filesystem::resize_file(partial, kept_bytes, error);
  if (error) return Failure("cannot write ", partial.string(), ": ", error.message());
  RETURN_IF_ERROR(RenameDurably(partial, new_file));
  // Emptied and not removed, since its Python loader would wait for a missing file for ever.
  return OpenFile(old_file, O_WRONLY | O_TRUNC).status();
}

}  // namespace

absl::StatusOr<EventFile> EventFile::Open(const Path& folder, int64_t step, const Json& parameters) {
  RETURN_IF_ERROR(MakeFolders(folder));
  const std::optional<int64_t> newest = NewestTime(folder);
  Path path = FileAt(folder, std::max(absl::ToUnixSeconds(absl::Now()), newest.value_or(0) + 1));
  uint64_t kept_bytes = 0;
  if (newest) {
    const Path old_file = FileAt(folder, *newest);
    kept_bytes = step == 0 ? 0 : BytesThrough(old_file, step);
    if (std::error_code error; kept_bytes == std::filesystem::file_size(old_file, error)) {
      path = old_file;
    } else {
      RETURN_IF_ERROR(Supersede(old_file, kept_bytes, path));
    }
  }
  ASSIGN_OR_RETURN(Descriptor file, OpenFile(path, O_WRONLY | O_CREAT | O_APPEND));
  if (kept_bytes == 0) RETURN_IF_ERROR(WriteAll(file, Preamble(parameters), path));
  return EventFile(std::move(path), std::move(file));
}

absl::Status EventFile::Add(const Event& event) { return WriteAll(file_, AsRecord(event.SerializeAsString()), path_); }

absl::Status EventFile::AddScalars(int64_t step, const Json& values) {
  Event event = EventAt(step);
  for (const auto& [name, value] : values.items()) {
    if (value.is_number()) AddValue(event, name).set_scalar(value);
  }
  return Add(event);
}

absl::Status EventFile::AddHistogram(int64_t step, const std::string& name, std::span<const float> sample,
                                     int64_t count) {
  std::vector<float> values(sample.begin(), sample.end());
  std::erase_if(values, [](float value) { return !std::isfinite(value); });
  if (values.empty()) return absl::OkStatus();
  const auto [min, max] = std::ranges::minmax(values);
  const double weight = static_cast<double>(count) / sample.size();
  const int buckets = min == max ? 1 : kBuckets;
  const double width = (static_cast<double>(max) - min) / buckets;
  const double buckets_per_unit = min == max ? 0 : 1 / width;
  std::vector<double> counts(buckets);
  double sum = 0;
  double sum_of_squares = 0;
  for (const double value : values) {
    counts[std::min<int>((value - min) * buckets_per_unit, buckets - 1)] += weight;
    sum += value;
    sum_of_squares += value * value;
  }
  Event event = EventAt(step);
  tensorboard::Value::Histogram& histogram = *AddValue(event, name).mutable_histogram();
  histogram.set_min(min);
  histogram.set_max(max);
  histogram.set_count(values.size() * weight);
  histogram.set_sum(sum * weight);
  histogram.set_sum_of_squares(sum_of_squares * weight);
  histogram.mutable_counts()->Add(counts.begin(), counts.end());
  for (int bucket = 1; bucket <= buckets; ++bucket) histogram.add_right_edges(min + bucket * width);
  return Add(event);
}

absl::Status EventFile::End(int64_t step, bool succeeded) {
  // TensorBoard keeps the first end that it reads. As if of a later step, a failure is dropped by Open.
  Event event = EventAt(succeeded ? step : step + 1);
  tensorboard::HParams::End& end = *AddHParams(event, "session_end_info").mutable_end();
  end.set_status(succeeded ? 1 : 2);
  end.set_time(event.wall_time());
  return Add(event);
}

}  // namespace halyard
