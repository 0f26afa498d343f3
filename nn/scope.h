#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "nn/builder.h"

namespace halyard {

using Layers = google::protobuf::RepeatedPtrField<proto::Layer>;

// What the layers of one list can read by name: those before them, and whatever the block around them could. The
// outermost scope holds the data's inputs.
class Scope {
 public:
  Scope() = default;
  // `prefix` goes before the names of the list's layers, and so before those of their variables.
  Scope(Scope& outer, const Layers& layers, std::string prefix)
      : outer_(&outer), layers_(&layers), prefix_(std::move(prefix)) {}

  const std::string& prefix() const { return prefix_; }

  absl::Status Define(const std::string& name, Value value);
  absl::StatusOr<Value> Read(const std::string& name);

  // This scope's own names that nothing has read.
  std::vector<std::string> Unread() const;
  // All that Read finds.
  std::vector<std::string> Names() const;

 private:
  struct Entry {
    std::string name;
    Value value;
    bool read = false;
  };

  Entry* Find(const std::string& name);

  Scope* outer_ = nullptr;
  const Layers* layers_ = nullptr;
  std::string prefix_;
  std::vector<Entry> entries_;
};

}  // namespace halyard
