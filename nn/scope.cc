#include "nn/scope.h"

#include <algorithm>

#include "base/text.h"

namespace halyard {

Scope::Entry* Scope::Find(const std::string& name) {
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  return found != entries_.end() ? &*found : nullptr;
}

absl::Status Scope::Define(const std::string& name, Value value) {
  // An inner name may hide an outer layer's, since unnamed layers count from `dense` in every block.
  if (outer_ != nullptr && outer_->outer_ == nullptr && outer_->Find(name) != nullptr) {
    return BadInput("one of the data's inputs has this name too; rename one of them");
  }
  entries_.push_back({name, std::move(value)});
  return absl::OkStatus();
}

absl::StatusOr<Value> Scope::Read(const std::string& name) {
  bool later = false;
  for (Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    if (Entry* entry = scope->Find(name)) {
      entry->read = true;
      return entry->value;
    }
    later |= scope->layers_ != nullptr && std::ranges::contains(*scope->layers_, name, &proto::Layer::name);
  }
  if (later) return BadInput("\"", name, "\" does not come before it; a layer reads only earlier ones");
  return BadInput("no input of the data and no earlier layer is named \"", name, "\"; ", SpellingHint(name, Names()));
}

std::vector<std::string> Scope::Unread() const {
  std::vector<std::string> names;
  for (const Entry& entry : entries_) {
    if (!entry.read) names.push_back(entry.name);
  }
  return names;
}

std::vector<std::string> Scope::Names() const {
  std::vector<std::string> names = outer_ != nullptr ? outer_->Names() : std::vector<std::string>();
  for (const Entry& entry : entries_) names.push_back(entry.name);
  return names;
}

}  // namespace halyard
