#pragma once

#include "tuner/study_log.h"

namespace halyard {

// A study's folder: its log, and the files of its trials and its winner. Not thread-safe.
class StudyFolder {
 public:
  // For the study's chief, who holds the folder's lock.
  static absl::StatusOr<StudyFolder> Open(const Path& path, const proto::Job& job, Tuner tuner);
  // As it is now. It changes nothing, and is safe beside the running study.
  static absl::StatusOr<StudyFolder> Read(const Path& name);

  const Path& path() const { return path_; }
  const proto::Job& job() const { return job_; }
  StudyLog& log() { return log_; }
  const StudyLog& log() const { return log_; }
  const Tuner& tuner() const { return log_.tuner(); }

  Path FolderOf(const Assignment& assignment) const;
  // Side by side, so that one TensorBoard compares them.
  Path EventsFolderOf(const Assignment& assignment) const;
  // The checkpoint that the trial's last result is of.
  Path CheckpointOf(const Trial& trial) const;

  // After a result: deletes the trial's older checkpoints, and returns the size of the rest.
  absl::StatusOr<int64_t> Trim(const Trial& trial) const;
  absl::Status DeleteCheckpoints(const Assignment& assignment) const;
  int64_t CheckpointBytes(int trial) const;

  // The job that an assignment runs, before it is sized.
  absl::StatusOr<proto::Job> JobOf(const Assignment& assignment) const;

  // Replaces best/ with the trial as of its last result. `result` becomes its result.json.
  absl::Status PublishBest(const Trial& winner, const Json& result) const;

  // An entry of result.json's trials. `unfinished` is the status of one with an assignment that has not ended.
  Json Describe(const Trial& trial, int rank, const char* unfinished) const;
  // With its `seconds` and `rungs` too.
  Json DescribeFully(const Trial& trial, int rank, const char* unfinished) const;
  // What a reader takes `unfinished` to be.
  const char* UnfinishedStatus() const;

 private:
  StudyFolder(Path path, proto::Job job, StudyLog log);

  Path path_;
  proto::Job job_;
  StudyLog log_;
};

}  // namespace halyard
