#pragma once

#include <memory>
#include <thread>

#include "storage/remote/folder_layout.h"

namespace halyard {

// A job folder in remote storage, as its chief has it: a local working copy, whose changes are published behind
// training. The remote folder is at all times one that the job can resume from.
//
// Storage offers no lock, so the newest chief wins. Each writes a claim, and uploads only to a folder of its own. It
// then checks that its claim is the newest, and has the storage move those files into place. A new chief deletes the
// older ones' uploads before it reads anything, so one that was paused after its check has nothing left to move.
class Mirror {
 public:
  // Brings the working copy up to date, and changes nothing in the storage. Bad input if another chief on this machine
  // has it. `check` can end the downloads.
  static absl::StatusOr<std::unique_ptr<Mirror>> Open(const std::string& name, const Remote::Check& check);

  Mirror(Remote reader, Remote writer, CacheFolder cache);

  Path working_copy() const { return cache_.path / "files"; }

  // Whether this machine's was the last chief, and so may have work that is not yet published.
  bool is_ahead() const { return is_ahead_; }

  // Fences older chiefs, and brings the working copy up to date again.
  absl::Status Claim();

  // Publishes what has changed. kAborted once a newer chief has made its claim.
  absl::Status Publish();

  // Does so again and again on a thread, through any outage. Another chief's claim ends that, and calls `superseded`.
  void PublishBehind(std::function<void()> superseded);

  // Publishes the rest, and bears an outage of up to `wait_seconds`. Once the job is `done`, it also clears away what
  // earlier chiefs left half published.
  absl::Status Finish(bool done, double wait_seconds);

 private:
  struct Round;

  absl::Status CatchUp(const std::string& last_claim);
  absl::Status Remember() const;
  absl::Status CheckClaim() const;
  absl::StatusOr<Round> Snapshot() const;
  absl::Status Retire(const Entries& current, bool all);
  absl::Status Conclude(bool done);
  Path Outbox() const { return cache_.path / "outbox"; }

  // An interrupt ends only the first one's transfers, since the checkpoint that follows it must still go out.
  const Remote reader_;
  const Remote writer_;
  const CacheFolder cache_;
  bool is_ahead_ = false;
  bool promotes_by_copying_ = true;
  // This chief's or, until it has made one, that of this machine's last.
  std::string claim_;
  // The version of each file that is in the storage.
  std::map<std::string, std::string> published_;
  Remote::Files pulled_;
  std::jthread thread_;
};

}  // namespace halyard
