#include "storage/remote/mirror.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/console.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/machine.h"
#include "base/sleep.h"
#include "base/text.h"

namespace halyard {
namespace {

constexpr char kStateFile[] = "published.json";
// Versions that no local file has.
constexpr char kNoResult[] = "none";
constexpr char kUnsure[] = "unsure";
// Publishing takes at most a tenth of the time, unless that would hold a checkpoint back for long.
constexpr double kRestPerBusySecond = 9;
constexpr double kLeastRestSeconds = 1;
constexpr double kMostRestSeconds = 30;
constexpr double kRetrySeconds = 2;
constexpr int kEpochDigits = 9;

std::string ClaimsFolder() { return absl::StrCat(kPrivateFolder, "/chiefs"); }
std::string UploadsFolder(const std::string& claim) { return absl::StrCat(kPrivateFolder, "/uploads/", claim); }

std::string Newest(const Remote::Files& claims) { return claims.empty() ? "" : *claims.rbegin(); }

// A checkpoint's files never change, and a link keeps them if it is deleted meanwhile. Logs grow, so they are copied.
absl::Status Stage(const std::string& path, const Entry& entry, const Path& to) {
  RETURN_IF_ERROR(MakeFolders(to.parent_path()));
  if (entry.source.empty()) return ReplaceFile(to, entry.content, Durability::kProcessCrash);
  std::error_code error;
  if (CheckpointOf(path)) std::filesystem::create_hard_link(entry.source, to, error);
  if (!CheckpointOf(path) || error) std::filesystem::copy_file(entry.source, to, error);
  return error ? Failure("cannot copy ", entry.source.string(), ": ", error.message()) : absl::OkStatus();
}

}  // namespace

// The working copy at one moment, and what of it lies in the outbox.
struct Mirror::Round {
  Entries entries;
  std::set<int> turns;
  bool has_tables = false;
};

Mirror::Mirror(Remote reader, Remote writer, CacheFolder cache)
    : reader_(std::move(reader)), writer_(std::move(writer)), cache_(std::move(cache)) {
  Json state = ReadJsonFile(cache_.path / kStateFile, 1 << 30).value_or(Json());
  if (!state.is_object() || !state["claim"].is_string() || !Exists(working_copy() / "job.json")) return;
  claim_ = state["claim"];
  for (const Json& file : state["files"]) {
    if (file.is_array() && file.size() == 2 && file[0].is_string() && file[1].is_string()) {
      published_[file[0].get<std::string>()] = file[1].get<std::string>();
    }
  }
}

absl::StatusOr<std::unique_ptr<Mirror>> Mirror::Open(const std::string& name, const Remote::Check& check) {
  ASSIGN_OR_RETURN(Remote reader, Remote::At(name, check));
  ASSIGN_OR_RETURN(Remote writer, Remote::At(name));
  ASSIGN_OR_RETURN(CacheFolder cache,
                   CacheFolder::Lock("jobs", name, [&] { return BadInput("another chief is running in ", name); }));
  auto mirror = std::make_unique<Mirror>(std::move(reader), std::move(writer), std::move(cache));
  ASSIGN_OR_RETURN(const Remote::Files claims, mirror->reader_.List(ClaimsFolder()));
  RETURN_IF_ERROR(mirror->CatchUp(Newest(claims)));
  return mirror;
}

absl::Status Mirror::CatchUp(const std::string& last_claim) {
  is_ahead_ = !claim_.empty() && claim_ == last_claim;
  if (is_ahead_) return absl::OkStatus();
  // What an earlier chief left here may have the names of another's files, and other content.
  if (Exists(cache_.path / kStateFile)) {
    RETURN_IF_ERROR(RemoveTree(working_copy()));
    RETURN_IF_ERROR(RemoveTree(cache_.path / kStateFile));
  }
  claim_.clear();
  ASSIGN_OR_RETURN(pulled_, Pull(reader_, working_copy(), [](const Path&) { return true; }));
  ASSIGN_OR_RETURN(const Entries entries, EntriesOf(working_copy()));
  published_.clear();
  for (const auto& [path, entry] : entries) published_[path] = entry.version;
  return absl::OkStatus();
}

absl::Status Mirror::Remember() const {
  Json files = Json::array();
  for (const auto& [path, version] : published_) files.push_back(Json::array({path, version}));
  return WriteJsonFile(cache_.path / kStateFile, {{"claim", claim_}, {"files", std::move(files)}});
}

absl::Status Mirror::Claim() {
  ASSIGN_OR_RETURN(promotes_by_copying_, reader_.CopiesByItself());
  ASSIGN_OR_RETURN(Remote::Files claims, reader_.List(ClaimsFolder()));
  int epoch = 0;
  if (!claims.empty() && !absl::SimpleAtoi(Newest(claims).substr(0, kEpochDigits), &epoch)) {
    return BadInput(reader_.name(), ": ", ClaimsFolder(), "/", Newest(claims), " is not a chief's claim; remove it");
  }
  // Of two chiefs that take the same number at once, the greater id wins.
  const std::string claim = absl::StrFormat("%0*d-%s", kEpochDigits, epoch + 1, UniqueId());
  RETURN_IF_ERROR(reader_.Write(absl::StrCat(ClaimsFolder(), "/", claim), HostName() + "\n"));
  ASSIGN_OR_RETURN(claims, reader_.List(ClaimsFolder()));
  if (Newest(claims) != claim) return BadInput("another chief has just started in ", reader_.name());
  claims.erase(claim);
  if (!claims.empty()) {
    ASSIGN_OR_RETURN(const Remote::Files uploads, reader_.List(UploadsFolder("")));
    Remote::Files older;
    for (const Path upload : uploads) {
      if (upload.begin()->native() < claim) older.insert(*upload.begin());
    }
    for (const std::string& other : older) RETURN_IF_ERROR(reader_.DeleteFolder(UploadsFolder(other)));
  }
  RETURN_IF_ERROR(CatchUp(Newest(claims)));
  RETURN_IF_ERROR(ForgetSharedTables(pulled_, working_copy()));
  claim_ = claim;
  return Remember();
}

absl::Status Mirror::CheckClaim() const {
  ASSIGN_OR_RETURN(const Remote::Files claims, writer_.List(ClaimsFolder()));
  if (Newest(claims) == claim_) return absl::OkStatus();
  if (Newest(claims) < claim_) return Failure(writer_.name(), " has lost this chief's claim; was it deleted?");
  writer_.DeleteFolder(UploadsFolder(claim_)).IgnoreError();
  return absl::AbortedError(absl::StrCat("a newer chief has taken over ", writer_.name()));
}

absl::StatusOr<Mirror::Round> Mirror::Snapshot() const {
  RETURN_IF_ERROR(RemoveTree(Outbox()));
  Round round;
  const auto add = [&](const std::string& path, const Entry& entry) {
    if (!round.entries.emplace(path, entry).second) return absl::OkStatus();
    if (published_.contains(path) && published_.at(path) == entry.version) return absl::OkStatus();
    if (IsSharedTable(path)) {
      round.has_tables = true;
      return Stage(path, entry, Outbox() / "tables" / path);
    }
    const int turn = *round.turns.insert(PublishingTurn(path)).first;
    return Stage(path, entry, Outbox() / "turns" / absl::StrCat(turn) / path);
  };
  // These two vouch for checkpoints, so they are taken before the checkpoints are listed.
  const std::set<std::string> vouchers = {"result.json", "study.jsonl"};
  for (const std::string& path : vouchers) {
    if (const std::optional<Entry> entry = EntryOfFile(working_copy() / path)) RETURN_IF_ERROR(add(path, *entry));
  }
  ASSIGN_OR_RETURN(const Entries entries, EntriesOf(working_copy()));
  for (const auto& [path, entry] : entries) {
    if (!vouchers.contains(path)) RETURN_IF_ERROR(add(path, entry));
  }
  // A late deletion could not be fenced, but this can.
  for (const auto& [path, version] : published_) {
    if (Path(path).filename() == "result.json" && !CheckpointOf(path) &&
        Exists((working_copy() / path).parent_path())) {
      RETURN_IF_ERROR(add(path, {.content = kNoResultYet, .version = kNoResult}));
    }
  }
  return round;
}

absl::Status Mirror::Publish() {
  constexpr int kMostSnapshots = 10;
  const auto log_version = [&] { return EntryOfFile(working_copy() / "study.jsonl").value_or(Entry()).version; };
  absl::StatusOr<Round> round;
  for (int tries = 0; tries < kMostSnapshots; ++tries) {
    // A study deletes a checkpoint once its log has moved on, and the older log would then name one that is gone.
    const std::string before = log_version();
    round = Snapshot();
    if (round.ok() && log_version() == before) break;
  }
  RETURN_IF_ERROR(round.status());
  if (round->has_tables) RETURN_IF_ERROR(writer_.UploadImmutable(Outbox() / "tables"));
  if (!round->turns.empty()) {
    RETURN_IF_ERROR(writer_.Upload(Outbox() / "turns", UploadsFolder(claim_)));
    RETURN_IF_ERROR(CheckClaim());
    // After a failure from here on, each of these may or may not be in place.
    for (const auto& [path, entry] : round->entries) {
      if (!published_.contains(path) || published_[path] != entry.version) published_[path] = kUnsure;
    }
    absl::Status promoted;
    for (const int turn : round->turns) {
      if (promoted.ok())
        promoted = writer_.Promote(absl::StrCat(UploadsFolder(claim_), "/", turn), promotes_by_copying_);
    }
    // Promoting uploads that a newer chief has deleted is no error in a bucket.
    RETURN_IF_ERROR(CheckClaim());
    RETURN_IF_ERROR(promoted);
    for (const auto& [path, entry] : round->entries) published_[path] = entry.version;
    RETURN_IF_ERROR(Remember());
  }
  RETURN_IF_ERROR(Retire(round->entries, /*all=*/false));
  return RemoveTree(Outbox());
}

// Only checkpoints are deleted while the job runs. No newer chief can need one that a later checkpoint has replaced.
absl::Status Mirror::Retire(const Entries& current, bool all) {
  Remote::Files manifests;
  Remote::Files others;
  for (const auto& [path, version] : published_) {
    if (!current.contains(path) && (all || CheckpointOf(path))) (IsManifest(path) ? manifests : others).insert(path);
  }
  if (manifests.empty() && others.empty()) return absl::OkStatus();
  for (const Remote::Files* files : {&manifests, &others}) {
    for (const std::string& path : *files) published_[path] = kUnsure;
    RETURN_IF_ERROR(writer_.Delete(*files));
    for (const std::string& path : *files) published_.erase(path);
  }
  return Remember();
}

void Mirror::PublishBehind(std::function<void()> superseded) {
  thread_ = std::jthread([this, superseded = std::move(superseded)](const std::stop_token& stop) {
    bool failing = false;
    for (double rest = kLeastRestSeconds; SleepUnlessStopped(stop, rest);) {
      const Stopwatch busy;
      const absl::Status status = Publish();
      if (absl::IsAborted(status)) return superseded();
      if (std::exchange(failing, !status.ok()) != !status.ok()) {
        Warn(failing
                 ? absl::StrCat("warning: cannot upload; training goes on, and this is tried again: ", status.message())
                 : writer_.name() + " is up to date again");
      }
      rest = failing ? kRetrySeconds
                     : std::clamp(kRestPerBusySecond * busy.Seconds(), kLeastRestSeconds, kMostRestSeconds);
    }
  });
}

absl::Status Mirror::Conclude(bool done) {
  RETURN_IF_ERROR(Publish());
  ASSIGN_OR_RETURN(const Entries entries, EntriesOf(working_copy()));
  if (done) {
    ASSIGN_OR_RETURN(const Remote::Files listed, writer_.List(""));
    for (const Path path : listed) {
      if (CheckpointOf(path) && *path.begin() != kPrivateFolder) published_.emplace(path, kUnsure);
    }
  }
  RETURN_IF_ERROR(CheckClaim());
  RETURN_IF_ERROR(Retire(entries, /*all=*/done));
  return writer_.DeleteFolder(UploadsFolder(claim_));
}

absl::Status Mirror::Finish(bool done, double wait_seconds) {
  thread_ = {};
  std::optional<Stopwatch> outage;
  for (;; SleepSeconds(kRetrySeconds)) {
    absl::Status status = Conclude(done);
    if (status.ok() || absl::IsAborted(status)) return status;
    if (!outage) {
      outage.emplace();
      Warn(absl::StrCat("waiting up to ", TimeSpan(wait_seconds), " to upload the results: ", status.message()));
    }
    if (outage->Seconds() < wait_seconds) continue;
    return Failure("gave up uploading the results: ", status.message(), "; they are in ", working_copy().string(),
                   ", and the same command on this machine uploads them");
  }
}

}  // namespace halyard
