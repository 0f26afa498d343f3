#pragma once

#include <span>

#include "base/json.h"

namespace halyard {

namespace tensorboard {
class Event;
}  // namespace tensorboard

// One run's events, in a folder that TensorBoard may be reading meanwhile. Other programs' files there are left alone.
class EventFile {
 public:
  // Goes on after `step`, and drops the events of later ones. `parameters` holds values by name, for the HParams
  // dashboard; those of the run's first start stay.
  static absl::StatusOr<EventFile> Open(const Path& folder, int64_t step, const Json& parameters);

  // Of an object, the entries that are numbers.
  absl::Status AddScalars(int64_t step, const Json& values);

  // `sample` stands for `count` values. Those that are not finite are left out.
  absl::Status AddHistogram(int64_t step, const std::string& name, std::span<const float> sample, int64_t count);

  // A failure is forgotten if the run is opened again.
  absl::Status End(int64_t step, bool succeeded);

 private:
  EventFile(Path path, Descriptor file) : path_(std::move(path)), file_(std::move(file)) {}

  absl::Status Add(const tensorboard::Event& event);

  Path path_;
  Descriptor file_;
};

}  // namespace halyard
