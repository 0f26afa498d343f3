#include "storage/row_chain.h"

#include <ranges>

#include "absl/strings/str_format.h"

namespace halyard {
namespace {

absl::Status LinkOrCopy(const Path& from, const Path& to) {
  std::error_code unsupported;
  std::filesystem::create_hard_link(from, to, unsupported);
  return unsupported ? CopyTree(from, to) : absl::OkStatus();
}

}  // namespace

class RowChain::LinkCursor : public RowCursor {
 public:
  LinkCursor(const RowChain& chain, const SortedFile& file, std::optional<int> table)
      : chain_(chain), file_(file), table_(table) {}

  absl::StatusOr<bool> Next(Row& row) override {
    const bool first = !entries_;
    if (first) entries_ = file_.NewCursor();
    ASSIGN_OR_RETURN(const bool more,
                     first ? entries_->Seek(StoredKey({table_.value_or(0)}).view()) : entries_->Next());
    if (!more) return false;
    absl::Status sound = ParseStored(entries_->key(), entries_->value(), row);
    if (sound.ok()) sound = chain_.Check(row);
    if (!sound.ok()) return In(file_.path().string(), sound);
    return !table_ || row.id.table == *table_;
  }

 private:
  const RowChain& chain_;
  const SortedFile& file_;
  const std::optional<int> table_;
  std::unique_ptr<SortedFile::Cursor> entries_;
};

RowChain::RowChain(const proto::Manifest& manifest)
    : layout_(manifest.variables()), planes_(manifest.planes_size()), step_(manifest.progress().step()) {}

absl::StatusOr<std::unique_ptr<RowChain>> RowChain::Open(const Path& folder, const proto::Manifest& manifest) {
  std::unique_ptr<RowChain> chain(new RowChain(manifest));
  for (const proto::Manifest::File& description : manifest.files()) {
    if (!description.has_rows()) continue;
    ASSIGN_OR_RETURN(std::unique_ptr<SortedFile> file, SortedFile::Open(folder / Path(description.name()).filename()));
    std::unique_ptr<SortedFile::Cursor> finder = file->NewCursor(/*seeks=*/true);
    chain->links_.push_back({description, std::move(file), std::move(finder)});
  }
  return chain;
}

absl::Status RowChain::Verify() const {
  for (const Link& link : links_) RETURN_IF_ERROR(link.file->Verify(link.description));
  return absl::OkStatus();
}

absl::Status RowChain::Check(const Row& row) const {
  const bool fits =
      row.id.table >= 0 && row.id.table < layout_.tables().size() &&
      (!row.admitted() || row.values.size() == layout_.table(row.id.table).shape(0) * planes_ * sizeof(float));
  return fits ? absl::OkStatus() : Failure("a row does not fit the model's tables");
}

std::unique_ptr<RowCursor> RowChain::Rows(std::optional<int> table) const {
  RowCursors cursors;
  for (const Link& link : links_) cursors.push_back(std::make_unique<LinkCursor>(*this, *link.file, table));
  return Filtered(Merged(std::move(cursors)), [this](const Row& row) { return IsLive(row); });
}

absl::StatusOr<std::optional<Row>> RowChain::Find(const RowId& id) const {
  const StoredKey key(id);
  for (const Link& link : std::views::reverse(links_)) {
    ASSIGN_OR_RETURN(const bool arrived, link.finder->Seek(key.view()));
    if (!arrived || link.finder->key() != key.view()) continue;
    Row row;
    RETURN_IF_ERROR(ParseStored(key.view(), link.finder->value(), row));
    RETURN_IF_ERROR(Check(row));
    return IsLive(row) ? std::optional(row) : std::nullopt;
  }
  return std::optional<Row>();
}

absl::Status RowChain::Write(const Path& folder, proto::Manifest& manifest, const RowChain* parent,
                             std::unique_ptr<RowCursor> changes, int64_t count) {
  const RowChain own(manifest);
  std::span<const Link> shared = parent != nullptr ? std::span(parent->links_) : std::span<const Link>();
  RowCursors sources;
  sources.push_back(std::move(changes));
  for (; !shared.empty(); shared = shared.first(shared.size() - 1)) {
    if (shared.size() < kLongestRowChain && shared.back().description.rows() > 2 * count) break;
    count += shared.back().description.rows();
    sources.insert(sources.begin(), std::make_unique<LinkCursor>(*parent, *shared.back().file, std::nullopt));
  }
  for (const Link& link : shared) {
    RETURN_IF_ERROR(LinkOrCopy(link.file->path(), folder / link.file->path().filename()));
    *manifest.add_files() = link.description;
  }

  const Path unnamed = folder / "rows.sst";
  SortedFileWriter writer(unnamed);
  int64_t written = 0;
  std::string value;
  RETURN_IF_ERROR(Merged(std::move(sources))->ForEach([&](const Row& row) {
    RETURN_IF_ERROR(own.Check(row));
    // What it hides in an older file is older still, and so evicted too.
    if (!own.IsLive(row)) return absl::OkStatus();
    ++written;
    value.clear();
    AppendStoredValue(row, value);
    return writer.Put(StoredKey(row.id).view(), value);
  }));
  if (written == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(proto::Manifest::File file, writer.Finish());
  file.set_name(absl::StrFormat("rows-%09d-%s.sst", own.step_, file.checksum()));
  file.set_rows(written);
  *manifest.add_files() = file;
  return RenameDurably(unnamed, folder / file.name());
}

}  // namespace halyard
