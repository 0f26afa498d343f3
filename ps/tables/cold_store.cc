#include "ps/tables/cold_store.h"

#include <endian.h>
#include <rocksdb/cache.h>
#include <rocksdb/compaction_filter.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/perf_level.h>
#include <rocksdb/table.h>

#include "ps/tables/unnamed_files.h"
#include "storage/scratch_file.h"

namespace halyard {
namespace {

rocksdb::Slice SliceOf(absl::string_view bytes) { return {bytes.data(), bytes.size()}; }
absl::string_view ViewOf(const rocksdb::Slice& slice) { return {slice.data(), slice.size()}; }

absl::Status Checked(const rocksdb::Status& status) {
  return status.ok() ? absl::OkStatus() : OnTableDisk(Failure(status.ToString()));
}

std::string LogPrefix(uint32_t number) {
  const uint32_t sortable = htobe32(number);
  return {reinterpret_cast<const char*>(&sortable), sizeof sortable};
}

class DropEvicted : public rocksdb::CompactionFilter {
 public:
  DropEvicted(const std::vector<proto::Table>& tables, const std::atomic<int64_t>& now) : tables_(tables), now_(now) {}

  const char* Name() const override { return "DropEvicted"; }

  bool Filter(int, const rocksdb::Slice& key, const rocksdb::Slice& value, std::string*, bool*) const override {
    Row row;
    return ParseStored(ViewOf(key), ViewOf(value), row).ok() && IsEvicted(tables_[row.id.table], row.step, now_);
  }

 private:
  const std::vector<proto::Table>& tables_;
  const std::atomic<int64_t>& now_;
};

class Silence : public rocksdb::Logger {
 public:
  using Logger::Logv;
  void Logv(const char*, va_list) override {}
};

// All rows or, with a log, those that it names.
class StoreCursor : public RowCursor {
 public:
  StoreCursor(rocksdb::Iterator* rows, rocksdb::Iterator* log, std::string prefix)
      : rows_(rows), log_(log), prefix_(std::move(prefix)) {}

  absl::StatusOr<bool> Next(Row& row) override {
    rocksdb::Iterator& leader = log_ ? *log_ : *rows_;
    do {
      std::exchange(started_, true) ? leader.Next() : leader.Seek(prefix_);
      if (!leader.Valid() || !leader.key().starts_with(prefix_)) {
        RETURN_IF_ERROR(Checked(leader.status()));
        return false;
      }
      if (log_) RETURN_IF_ERROR(Follow());
    } while (log_ && !(rows_->Valid() && rows_->key() == Logged()));
    RETURN_IF_ERROR(ParseStored(ViewOf(rows_->key()), ViewOf(rows_->value()), row));
    return true;
  }

 private:
  rocksdb::Slice Logged() const { return {log_->key().data() + prefix_.size(), StoredKey::kBytes}; }

  // A seek costs as much as a good many steps.
  absl::Status Follow() {
    constexpr int kMostSteps = 12;
    const auto behind = [&] { return rows_->Valid() && rows_->key().compare(Logged()) < 0; };
    for (int step = 0; step < kMostSteps && behind(); ++step) rows_->Next();
    RETURN_IF_ERROR(Checked(rows_->status()));
    if (!rows_->Valid() || behind()) rows_->Seek(Logged());
    return Checked(rows_->status());
  }

  const std::unique_ptr<rocksdb::Iterator> rows_;
  const std::unique_ptr<rocksdb::Iterator> log_;
  const std::string prefix_;
  bool started_ = false;
};

rocksdb::ColumnFamilyOptions FamilyOptions(int64_t buffer_bytes, const std::shared_ptr<rocksdb::Cache>& cache,
                                           bool with_filters) {
  // Indexes and filters grow with the rows, so they too are read in pieces, through the cache.
  rocksdb::BlockBasedTableOptions table;
  table.block_cache = cache;
  table.index_type = rocksdb::BlockBasedTableOptions::kTwoLevelIndexSearch;
  table.cache_index_and_filter_blocks = true;
  table.metadata_cache_options.partition_pinning = rocksdb::PinningTier::kFlushedAndSimilar;
  table.metadata_block_size = 16 << 10;
  // A row then costs one page of the disk, not two.
  table.block_align = true;
  table.checksum = rocksdb::kXXH3;
  table.partition_filters = with_filters;
  if (with_filters) table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(8));
  rocksdb::ColumnFamilyOptions options;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  options.compression = rocksdb::kNoCompression;
  options.write_buffer_size = std::clamp<int64_t>(buffer_bytes, 1 << 20, 256 << 20);
  options.memtable_whole_key_filtering = with_filters;
  options.memtable_prefix_bloom_size_ratio = with_filters ? 0.02 : 0;
  // Keys are random, which levelled compaction would rewrite several times as often.
  options.compaction_style = rocksdb::kCompactionStyleUniversal;
  options.compaction_options_universal.size_ratio = 25;
  options.compaction_options_universal.min_merge_width = 4;
  options.compaction_options_universal.max_size_amplification_percent = 150;
  // A read asks the filter of each sorted run, but with 8 runs the merging costs more than the reads gain.
  options.level0_file_num_compaction_trigger = 12;
  options.level0_slowdown_writes_trigger = 48;
  options.level0_stop_writes_trigger = 64;
  options.ttl = options.periodic_compaction_seconds = 0;
  return options;
}

}  // namespace

absl::Status OnTableDisk(const absl::Status& status) {
  if (status.ok()) return status;
  return Failure("tables' rows go to ", ScratchDisk().string(), ": ", status.message(),
                 "; set TMPDIR to a folder with room");
}

struct ColdStore::Database {
  DropEvicted drop_evicted;
  std::unique_ptr<rocksdb::Env> env = NewEnvOfUnnamedFiles();
  std::unique_ptr<rocksdb::DB> rows;
  std::unique_ptr<rocksdb::ColumnFamilyHandle> logs;
};

ColdStore::ColdStore(std::vector<proto::Table> tables, int64_t memory_bytes, int64_t saved_step)
    : tables_(std::move(tables)), memory_bytes_(memory_bytes), logs_after_(saved_step < 0 ? INT64_MAX : saved_step) {}

ColdStore::~ColdStore() = default;

absl::Status ColdStore::Open() {
  auto database = std::make_unique<Database>(DropEvicted(tables_, last_freeze_));
  // Each family has two write buffers.
  const auto cache = rocksdb::NewLRUCache(std::max<int64_t>(memory_bytes_ * 0.7, 4 << 20), /*num_shard_bits=*/5,
                                          /*strict_capacity_limit=*/false, /*high_pri_pool_ratio=*/0.95);
  rocksdb::Options options(rocksdb::DBOptions(), FamilyOptions(memory_bytes_ * 0.12, cache, /*with_filters=*/true));
  options.env = database->env.get();
  options.info_log = std::make_shared<Silence>();
  options.create_if_missing = true;
  options.avoid_flush_during_shutdown = true;
  options.allow_fallocate = false;
  options.max_background_jobs = 4;
  options.stats_dump_period_sec = options.stats_persist_period_sec = 0;
  const auto evicts = [](const proto::Table& table) { return table.has_evict_after_steps(); };
  if (std::ranges::any_of(tables_, evicts)) options.compaction_filter = &database->drop_evicted;
  rocksdb::DB* rows = nullptr;
  RETURN_IF_ERROR(Checked(rocksdb::DB::Open(options, ScratchDisk() / "halyard-rows", &rows)));
  database->rows.reset(rows);
  rocksdb::ColumnFamilyHandle* logs = nullptr;
  RETURN_IF_ERROR(Checked(
      rows->CreateColumnFamily(FamilyOptions(memory_bytes_ * 0.03, cache, /*with_filters=*/false), "logs", &logs)));
  database->logs.reset(logs);
  database_ = std::move(database);
  used_ = true;
  return absl::OkStatus();
}

absl::Status ColdStore::Write(absl::string_view packed_rows) {
  if (packed_rows.empty()) return absl::OkStatus();
  rocksdb::WriteBatch batch(packed_rows.size());
  std::unique_lock lock(mutex_);
  if (!used_) RETURN_IF_ERROR(Open());
  const std::string prefix = LogPrefix(logs_.back().number);
  std::string bytes;
  for (Row row; !packed_rows.empty(); ++written_) {
    RETURN_IF_ERROR(UnpackRow(packed_rows, row));
    const StoredKey key(row.id);
    bytes.clear();
    AppendStoredValue(row, bytes);
    RETURN_IF_ERROR(Checked(batch.Put(SliceOf(key.view()), bytes)));
    if (row.step <= logs_after_) continue;
    bytes.assign(prefix).append(key.view().data(), key.view().size());
    RETURN_IF_ERROR(Checked(batch.Put(database_->logs.get(), bytes, {})));
    ++logs_.back().keys;
  }
  lock.unlock();
  rocksdb::WriteOptions options;
  options.disableWAL = true;
  return Checked(database_->rows->Write(options, &batch));
}

absl::StatusOr<std::string> ColdStore::Read(int table, std::span<const Key> keys) const {
  std::vector<StoredKey> stored;
  for (const Key& key : keys) stored.emplace_back(RowId{table, key});
  std::vector<rocksdb::Slice> slices(keys.size());
  std::ranges::transform(stored, slices.begin(), [](const StoredKey& key) { return SliceOf(key.view()); });
  std::vector<rocksdb::PinnableSlice> values(keys.size());
  std::vector<rocksdb::Status> found(keys.size());
  rocksdb::ReadOptions options;
  // Only the logs have ranges deleted.
  options.ignore_range_deletions = true;
  rocksdb::SetPerfLevel(rocksdb::kDisable);
  rocksdb::DB& rows = *database_->rows;
  rows.MultiGet(options, rows.DefaultColumnFamily(), keys.size(), slices.data(), values.data(), found.data());
  std::string packed;
  for (size_t i = 0; i < keys.size(); ++i) {
    Row row = {{table, keys[i]}};
    if (!found[i].IsNotFound()) {
      RETURN_IF_ERROR(Checked(found[i]));
      RETURN_IF_ERROR(ParseStored(stored[i].view(), ViewOf(values[i]), row));
    }
    PackRow(row, packed);
  }
  return packed;
}

absl::StatusOr<int64_t> ColdStore::Freeze(int64_t since, int64_t now, RowCursors& cursors) {
  const std::lock_guard lock(mutex_);
  last_freeze_ = now;
  // Until there is a checkpoint, one takes all rows and needs no log.
  logs_after_ = since < 0 ? now : since;
  if (!used_) return 0;
  logs_.back().closed_at = now;
  const uint32_t next = logs_.back().number + 1;
  std::erase_if(logs_, [&](const Log& log) { return since < 0 || log.keys == 0 || log.closed_at <= since; });
  rocksdb::DB& rows = *database_->rows;
  rocksdb::WriteOptions unlogged;
  unlogged.disableWAL = true;
  const std::string first_kept = LogPrefix(logs_.empty() ? next : logs_.front().number);
  RETURN_IF_ERROR(Checked(rows.DeleteRange(unlogged, database_->logs.get(), "", first_kept)));

  // An iterator sees the database as it is when it is made.
  rocksdb::ReadOptions options;
  options.fill_cache = false;
  int64_t count = since < 0 ? written_ : 0;
  if (since < 0) cursors.push_back(std::make_unique<StoreCursor>(rows.NewIterator(options), nullptr, ""));
  for (const Log& log : logs_) {
    auto named = std::make_unique<StoreCursor>(rows.NewIterator(options),
                                               rows.NewIterator(options, database_->logs.get()), LogPrefix(log.number));
    cursors.push_back(Filtered(std::move(named), [since](const Row& row) { return row.step > since; }));
    count += log.keys;
  }
  logs_.push_back({next});
  return count;
}

}  // namespace halyard
