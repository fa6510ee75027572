// Streams tables out of a bundle: once to check it, and once more to change them.
#include <algorithm>
#include <cstring>

#include "core/embedding/checkpoint.h"

namespace tenon::embedding {
namespace {

constexpr int64_t kChunkBytes = 1 << 20;

// One stored list of rows.
struct Source {
  RowEntries entries;
  int64_t key_offset = 0;  // Packs a child's keys.
  // Set where it is one slice of its entries.
  std::optional<RowRun> run = {};
  int64_t count = 0;
};

// The rows of a chunk that belong to one part.
struct Chunk {
  Keys keys;
  std::vector<int64_t> positions;
  const Tensor& values;
  const Tensor& versions;  // These two may be empty.
  const Tensor& frequencies;

  int64_t Get(const Tensor& column, int64_t i, int64_t otherwise) const {
    return column.size() > 0 ? column.data<int64_t>()[positions[i]] : otherwise;
  }
};

// The parts of one variable or hash table, or of one of its slots.
class Whole {
 public:
  Whole(std::vector<Part> parts, bool merge, const TableRestoreOptions& options,
        CheckpointReader& reader)
      : parts_(std::move(parts)),
        first_(*parts_[0].variable),
        options_(first_.table().options()),
        merge_(merge),
        restore_(options),
        reader_(reader) {
    FindSources();
  }

  bool is_primary() const { return first_.column() == 0; }

  void Check() {
    if (rows_.empty()) {
      if (restore_.allow_missing || (merge_ && !options_.children.empty())) return;
      Fail(Code::kNotFound, "the checkpoint has no table '", parts_[0].WholeName(),
           "'; pass allow_missing_tables to keep the table as it is");
    }
    std::vector<int64_t> counts(parts_.size());
    const auto count = [&](size_t part, const Chunk& chunk) { counts[part] += chunk.keys.size(); };
    for (const Source& source : rows_) Read(source, count);
    for (size_t i = 0; i < parts_.size() && !is_increment_; ++i) {
      const Table& table = parts_[i].variable->table();
      if (!table.options().is_capped() || counts[i] <= table.capacity()) continue;
      Fail(Code::kResourceExhausted, "the checkpoint has ", counts[i], " rows for '",
           parts_[i].StoredName(), "', whose cap allows ", table.capacity());
    }
    for (const auto* sources : {&waiting_, &removed_}) {
      for (const Source& source : *sources) Read(source, [](size_t, const Chunk&) {});
    }
    ReadExtras();
    if (is_increment_ && history_) CheckHistory();
  }

  void Commit(HeldTables& held) {
    if (rows_.empty()) return;
    const auto hold = [&](size_t part) -> HeldTable& { return held.at(&TableOf(part)); };
    for (size_t i = 0; i < parts_.size() && initial_; ++i) {
      hold(i).SetInitial(parts_[i].variable->column(), initial_);
    }
    if (is_primary() && !is_increment_) RemoveUnlisted();
    for (const Source& source : removed_) {
      Read(source, [&](size_t part, const Chunk& chunk) { TableOf(part).Remove(chunk.keys); });
    }
    for (const Source& source : rows_) {
      Read(source, [&](size_t part, const Chunk& chunk) { WriteRows(part, chunk); });
    }
    if (!is_primary() || merge_) return;
    for (size_t i = 0; i < parts_.size(); ++i) {
      if (!is_increment_) hold(i).ClearWaiting();
      if (!bloom_counters_.empty() && bloom_counters_[i]) {
        hold(i).SetBloomCounters(std::move(bloom_counters_[i]));
      }
      hold(i).NoteRestored(
          history_.value_or(Table::History{}),
          is_increment_ ? HeldTable::Saved::kIncrement : HeldTable::Saved::kCheckpoint);
    }
    for (const Source& source : waiting_) {
      Read(source, [&](size_t part, const Chunk& chunk) {
        for (int64_t i = 0; i < chunk.keys.size(); ++i) {
          hold(part).AddWaiting(chunk.keys[i], chunk.Get(chunk.frequencies, i, 1),
                                Version(chunk, i));
        }
      });
    }
  }

 private:
  Table& TableOf(size_t part) const { return parts_[part].variable->table(); }
  bool Has(const std::string& name) const { return reader_.Find(name).has_value(); }

  // The names under which the whole or its partitions have the given kind of entries.
  std::vector<std::string> NamesWith(RowEntries (*entries)(std::string_view)) const {
    const Part& part = parts_[0];
    std::vector<std::string> names;
    while (Has(entries(part.PartName(std::ssize(names))).keys)) {
      names.push_back(part.PartName(std::ssize(names)));
    }
    if (names.empty() && Has(entries(part.WholeName()).keys)) names.push_back(part.WholeName());
    // One partition may have been saved without the others.
    for (size_t i = 0; names.empty() && i < parts_.size(); ++i) {
      if (Has(entries(parts_[i].StoredName()).keys)) names.push_back(parts_[i].StoredName());
    }
    return names;
  }

  void FindSources() {
    names_ = NamesWith(RowEntries::Changed);
    is_increment_ = !names_.empty();
    if (!is_increment_ && options_.is_hash_table) return FindHashTableSources();
    if (!is_increment_) names_ = NamesWith(RowEntries::Full);
    for (const std::string& name : names_) {
      rows_.push_back({is_increment_ ? RowEntries::Changed(name) : RowEntries::Full(name)});
      const RowEntries rest = is_increment_ ? RowEntries::Removed(name) : RowEntries::Waiting(name);
      if (is_primary() && Has(rest.keys)) (is_increment_ ? removed_ : waiting_).push_back({rest});
    }
  }

  void AddHashTableSources(const std::string& name, int64_t key_offset) {
    const RowEntries entries = RowEntries::OfHashTable(name);
    const StoredTensor keys = reader_.Describe(entries.keys);
    const std::vector<TensorSlice> slices = reader_.SlicesOf(entries.keys);
    if (slices.empty()) return rows_.push_back({entries, key_offset});
    Require(keys.shape.rank() == 1, "'", entries.keys, "' must be a vector");
    std::map<int64_t, int64_t> counts;
    for (const TensorSlice& slice : slices) counts[slice.start(0)] += slice.shape()[0];
    int64_t next = 0;
    for (const auto& [first, count] : counts) {
      if (first != next) break;
      rows_.push_back({entries, key_offset, RowRun{first, keys.shape[0]}, count});
      next += count;
    }
    if (next != keys.shape[0]) {
      Fail(Code::kDataLoss, "the slices of '", entries.keys, "' do not cover it once");
    }
  }

  void FindHashTableSources() {
    names_ = {parts_[0].WholeName()};
    if (Has(names_[0])) AddHashTableSources(names_[0], 0);
    for (int64_t child = 0; child < std::ssize(options_.children); ++child) {
      const std::string name = parts_[0].ChildName(options_.children[child]);
      if (Has(name)) {
        AddHashTableSources(name, child << kChildShift);
        found_children_.push_back(child);
      } else if (!merge_ && !restore_.allow_missing) {
        Fail(Code::kNotFound, "the checkpoint has no table '", name, "', a child of '", names_[0],
             "'; pass allow_missing_tables to go without it");
      }
    }
  }

  void ReadExtras() {
    if (const std::string name = StrCat(names_[0], kInitialSuffix); Has(name) && !merge_) {
      initial_ = reader_.Read({name, first_.dtype()});
      Require(initial_.size() > 0 && initial_.rank() > 0 &&
                  initial_.shape().Sub(1) == first_.row_shape(),
              "'", name, "' is ", initial_, ", but rows have shape ", first_.row_shape());
    }
    if (!is_primary()) return;
    for (const std::string& source : names_) {
      const std::string name = StrCat(source, kHistorySuffix);
      if (!Has(name)) continue;
      const std::vector<int64_t> stored = reader_.Read({name, DType::kInt64}).ToInts();
      Require(stored.size() == 3, "'", name, "' must have 3 elements");
      const Table::History so_far = history_.value_or(Table::History{});
      history_ = {std::max(so_far.base, stored[0]), std::max(so_far.settled, stored[1]),
                  std::max(so_far.latest, stored[2])};
    }
    // Counters cannot be shared out, so another number of partitions starts counting afresh.
    if (options_.bloom_keys == 0 || std::ssize(names_) != parts_[0].share.partitions) return;
    for (const Part& part : parts_) {
      const std::string name = StrCat(names_[part.share.partition], kBloomSuffix);
      const std::optional<StoredTensor> stored = reader_.Find(name);
      const HeldTable held(part.variable->table());
      const bool fits = stored && stored->dtype == held.bloom_counters().dtype() &&
                        stored->shape == held.bloom_counters().shape();
      bloom_counters_.push_back(fits ? reader_.Read({name}).Clone() : Tensor());
    }
  }

  void CheckHistory() const {
    for (const Part& part : parts_) {
      const int64_t state = HeldTable(part.variable->table()).history().latest;
      if (state < history_->base) {
        Fail(Code::kFailedPrecondition, "this increment of '", part.WholeName(),
             "' builds on a later full checkpoint than the table has; restore that one first");
      }
      if (state > history_->latest) {
        Fail(Code::kFailedPrecondition, "this increment of '", part.WholeName(),
             "' is older than what the table has; restore its full checkpoint first");
      }
    }
  }

  // Whether the stored offsets show that none of the rows is wanted.
  bool IsForOthers(const RowEntries& entries) const {
    if (entries.offsets.empty() || !Has(entries.offsets)) return false;
    const std::vector<int64_t> offsets = reader_.Read({entries.offsets, DType::kInt32}).ToInts();
    if (offsets.size() != kGroups + 1 || offsets.back() == 0) return false;
    for (int group = 0; group < kGroups; ++group) {
      const auto wants = [&](const Part& part) {
        return group % part.share.partitions == part.share.partition;
      };
      if (offsets[group] != offsets[group + 1] && std::ranges::any_of(parts_, wants)) return false;
    }
    return true;
  }

  void Read(const Source& source, FunctionRef<void(size_t part, const Chunk&)> take,
            bool keys_only = false) const {
    const RowEntries& entries = source.entries;
    if (IsForOthers(entries)) return;
    const auto slice = [&](const Shape& row) {
      return source.run ? source.run->Slice(source.count, row) : std::string();
    };
    EntryReader keys = reader_.Open({entries.keys, first_.key_dtype(), slice({})});
    Require(keys.shape().rank() == 1, "'", entries.keys, "' must be a vector");
    const auto open = [&](const std::string& name, DType dtype, const Shape& row, bool is_needed) {
      std::optional<EntryReader> entry;
      if (keys_only || name.empty() || (!is_needed && !Has(name))) return entry;
      entry.emplace(reader_.Open({name, dtype, slice(row)}));
      if (!is_needed && entry->rows_left() == 0) return std::optional<EntryReader>();
      const Shape expected = Concat(keys.shape(), row);
      Require(entry->shape() == expected, "'", name, "' has shape ", entry->shape(),
              ", but the table needs ", expected);
      return entry;
    };
    auto values = open(entries.values, first_.dtype(), first_.row_shape(), true);
    auto versions = open(entries.versions, DType::kInt64, {}, false);
    auto frequencies = open(entries.frequencies, DType::kInt64, {}, false);

    const int64_t rows = std::clamp<int64_t>(kChunkBytes / first_.row_bytes(), 1, 1 << 14);
    const auto next = [&](auto& entry) { return entry ? entry->Next(rows) : Tensor(); };
    while (keys.rows_left() > 0) {
      const Tensor stored = keys.Next(rows);
      const Keys all(stored);
      const Tensor read[] = {next(values), next(versions), next(frequencies)};
      for (size_t part = 0; part < parts_.size(); ++part) {
        Chunk chunk{{}, {}, read[0], read[1], read[2]};
        for (int64_t i = 0; i < all.size(); ++i) {
          const Key key{all[i].number + source.key_offset, all[i].text};
          if (!parts_[part].share.Has(key.number)) continue;
          chunk.keys.Append(key);
          chunk.positions.push_back(i);
        }
        take(part, chunk);
      }
    }
  }

  // Rows that stay are overwritten in place, so that a lookup never finds the table empty.
  void RemoveUnlisted() const {
    if (merge_ && found_children_.empty()) return;
    if (std::ranges::all_of(parts_,
                            [](const Part& p) { return p.variable->table().size() == 0; })) {
      return;
    }
    Records listed(first_.key_dtype() == DType::kString, 12);
    const auto list = [&](size_t, const Chunk& chunk) {
      for (int64_t i = 0; i < chunk.keys.size(); ++i) listed.Insert(chunk.keys[i]);
    };
    for (const Source& source : rows_) Read(source, list, /*keys_only=*/true);
    for (const Part& part : parts_) {
      part.variable->table().RemoveIf([&](const Key& key) {
        return listed.Find(key) == kNoRecord &&
               (!merge_ || std::ranges::count(found_children_, key.number >> kChildShift) > 0);
      });
    }
  }

  int64_t Version(const Chunk& chunk, int64_t i) const {
    return restore_.reset_versions ? 0 : chunk.Get(chunk.versions, i, Table::kNoVersion);
  }

  void WriteRows(size_t part, const Chunk& chunk) const {
    const size_t bytes = first_.row_bytes();
    const bool has_metadata = is_primary();
    const int64_t least = options_.admit_frequency;
    const auto write = [&](int64_t i, const Table::Row& row) {
      std::memcpy(row.values, chunk.values.data() + chunk.positions[i] * bytes, bytes);
      if (has_metadata && row.version != nullptr) *row.version = Version(chunk, i);
      if (has_metadata && row.frequency != nullptr) {
        *row.frequency = std::max(chunk.Get(chunk.frequencies, i, 1), least);
      }
    };
    TableOf(part).Write(parts_[part].variable->column(),
                        {.keys = chunk.keys, .is_news = is_increment_ || merge_}, write);
  }

  const std::vector<Part> parts_;
  const EmbeddingVariable& first_;
  const TableOptions& options_;
  const bool merge_;
  const TableRestoreOptions restore_;
  CheckpointReader& reader_;

  bool is_increment_ = false;
  std::vector<std::string> names_;
  std::vector<Source> rows_;
  std::vector<Source> waiting_;
  std::vector<Source> removed_;
  std::vector<int64_t> found_children_;
  Tensor initial_;
  std::optional<Table::History> history_;
  std::vector<Tensor> bloom_counters_;
};

}  // namespace

Saveable::Commit PrepareTables(const Parts& all, const TableRestoreOptions& options,
                               CheckpointReader& reader) {
  std::map<std::string, std::vector<Part>> by_name;
  for (const Part& part : all.parts) {
    const Share& share = part.share;
    Require(share.partition >= 0 && share.partition < share.partitions, "partition ",
            share.partition, " is not one of ", share.partitions);
    std::vector<Part>& together = by_name[part.WholeName()];
    if (!together.empty()) {
      const EmbeddingVariable& other = *together[0].variable;
      Require(other.key_dtype() == part.variable->key_dtype() &&
                  other.dtype() == part.variable->dtype() &&
                  other.row_shape() == part.variable->row_shape() &&
                  together[0].share.partitions == share.partitions,
              "two unlike tables would be restored from '", part.WholeName(), "'");
    }
    together.push_back(part);
  }
  std::vector<std::shared_ptr<Whole>> wholes;
  for (auto& [name, parts] : by_name) {
    wholes.push_back(std::make_shared<Whole>(std::move(parts), all.merge, options, reader));
    wholes.back()->Check();
  }
  std::ranges::stable_partition(wholes, [](const auto& whole) { return whole->is_primary(); });
  return [wholes, parts = all.parts] {
    const std::shared_ptr<HeldTables> held = Hold(parts);
    for (const std::shared_ptr<Whole>& whole : wholes) whole->Commit(*held);
  };
}

}  // namespace tenon::embedding
