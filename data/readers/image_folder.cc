// Image files, each labelled by the folder that it lies under.
#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "data/glob.h"
#include "data/image.h"
#include "data/input_file.h"
#include "data/source.h"

namespace halyard {
namespace {

constexpr size_t kMaxDepth = 16;

class ImageFolderReader : public RecordReader {
 public:
  ImageFolderReader(Path root, bool is_folder) : root_(std::move(root)) {
    if (!is_folder) levels_.push_back({{root_, false}});
  }

  // Only the folders on the way to the current file are held, so memory does not grow with the number of classes.
  absl::Status Enter(const Path& folder) {
    if (levels_.size() == kMaxDepth) {
      return BadInput(folder.string(), " is more than ", kMaxDepth, " folders deep; does a link lead in a circle?");
    }
    std::vector<Entry>& entries = levels_.emplace_back();
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      const std::string name = entry->path().filename();
      if (name.starts_with('.') || name == "__MACOSX") continue;
      std::error_code dangling;
      const bool is_folder = entry->is_directory(dangling);
      if (is_folder || IsNamedLikeAnImage(entry->path())) entries.push_back({entry->path(), is_folder});
    }
    if (error) return BadInput("cannot list ", folder.string(), ": ", error.message());
    std::ranges::sort(entries, std::greater(), &Entry::path);
    return absl::OkStatus();
  }

  const Names& columns() const override { return columns_; }
  std::string Name() const override { return root_; }
  std::string Where() const override { return path_; }

  absl::StatusOr<bool> Next(std::span<const int> wanted, Field* fields) override {
    ASSIGN_OR_RETURN(const bool found, FindNextFile());
    if (!found) return false;
    const absl::StatusOr<absl::string_view> content = ReadContent();
    const Field all[] = {Field::Bytes(content.value_or("")), levels_.size() > 1 ? Field::Bytes(label_) : Field(),
                         Field::Bytes(path_)};
    for (const int column : wanted) *fields++ = all[column];
    if (!content.ok()) return BadRecord(content.status().message());
    return true;
  }

  std::string Hint() const override {
    return levels_.size() > 1 ? "" : "an image that is to have a label must lie in a folder named for its class";
  }

 private:
  struct Entry {
    std::string path;
    bool is_folder;
  };

  absl::StatusOr<bool> FindNextFile() {
    while (!levels_.empty()) {
      if (levels_.back().empty()) {
        levels_.pop_back();
        continue;
      }
      const Entry entry = std::move(levels_.back().back());
      levels_.back().pop_back();
      path_ = entry.path;
      if (!entry.is_folder) return true;
      if (levels_.size() == 1) label_ = Path(path_).filename();
      RETURN_IF_ERROR(Enter(path_));
    }
    return false;
  }

  absl::StatusOr<absl::string_view> ReadContent() {
    ASSIGN_OR_RETURN(file_, InputFile::Open(path_));
    ASSIGN_OR_RETURN(const absl::string_view content, file_->Peek(kMaxImageFileBytes + 1));
    if (content.size() > kMaxImageFileBytes) return BadInput("it is over the limit of ", ByteSize(kMaxImageFileBytes));
    return content;
  }

  const Names columns_ = {kFeaturesColumn, kLabelColumn, kFileColumn};
  const Path root_;
  // What is left of each folder that was entered, the next entry last.
  std::vector<std::vector<Entry>> levels_;
  std::string path_;
  std::string label_;
  std::optional<InputFile> file_;
};

absl::StatusOr<std::unique_ptr<RecordReader>> Open(const Path& path, const ColumnHints&) {
  std::error_code error;
  const bool is_folder = std::filesystem::is_directory(path, error);
  if (error) return BadInput("cannot open ", path.string(), ": ", error.message());
  auto reader = std::make_unique<ImageFolderReader>(path, is_folder);
  if (is_folder) RETURN_IF_ERROR(reader->Enter(path));
  return reader;
}

const ReaderRegistration kImages(proto::Source::kImages, [](const proto::Source& source) {
  return OneForEachFile(source.images().folders(), Open);
});

}  // namespace
}  // namespace halyard
