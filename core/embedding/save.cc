// Streams tables into a bundle.
#include <array>
#include <numeric>

#include "core/embedding/checkpoint.h"

namespace tenon::embedding {
namespace {

using Visit = HeldTable::Visit;
using Kind = SaveOptions::Kind;

// Parts that are stored under one name: one, or the shards of a hash table.
class Saver {
 public:
  Saver(std::vector<const Part*> parts, HeldTables& held, BundleWriter& writer)
      : parts_(std::move(parts)),
        first_(*parts_[0]->variable),
        options_(first_.table().options()),
        held_(held),
        writer_(writer) {}

  void Save(const std::string& name, Kind kind, int64_t number) {
    const bool is_sliced = !parts_[0]->runs.empty();
    Require(!is_sliced || kind != Kind::kIncremental, "an increment cannot be stored in slices");
    if (kind == Kind::kIncremental) {
      SaveIncrement(name);
    } else if (options_.is_hash_table) {
      SaveHashTable(name);
    } else {
      SaveVariable(name);
    }
    if (!writes_shared_entries()) return;
    if (kind != Kind::kIncremental) {
      writer_.Add(StrCat(name, kInitialSuffix), HeldOf(*parts_[0]).initial(first_.column()));
    }
    if (first_.column() != 0) return;
    // Shards that are elsewhere may have news.
    Table::History all{0, is_sliced ? number : 0, number};
    for (const Part* part : parts_) {
      const Table::History history = HeldOf(*part).HistoryAt(number);
      all = {std::max(all.base, history.base), std::max(all.settled, history.settled), number};
    }
    writer_.Add(StrCat(name, kHistorySuffix),
                Tensor::Vector<int64_t>({all.base, all.settled, all.latest}));
  }

 private:
  // Calls `visit` for the rows of one part that are to be written.
  using Rows = FunctionRef<void(HeldTable&, std::optional<int> column, Visit visit)>;

  HeldTable& HeldOf(const Part& part) const { return held_.at(&part.variable->table()); }

  bool writes_shared_entries() const {
    return parts_[0]->runs.empty() || parts_[0]->share.first_bucket == 0;
  }

  void SaveVariable(const std::string& name) {
    Write(RowEntries::Full(name), [](HeldTable& held, std::optional<int> column, Visit visit) {
      held.ForEachRow(false, column, visit);
    });
    Write(RowEntries::Waiting(name),
          [](HeldTable& held, std::optional<int>, Visit visit) { held.ForEachWaiting(visit); });
    if (const Tensor& counters = HeldOf(*parts_[0]).bloom_counters();
        counters && first_.column() == 0) {
      writer_.Add(StrCat(name, kBloomSuffix), counters);
    }
  }

  void SaveHashTable(const std::string& name) {
    const auto count = std::ssize(options_.children);
    const auto child_of = [&](const Key& key) {
      const int64_t child = key.number >> kChildShift;
      return child >= 0 && child < count ? child : count;
    };
    // Keys that are no child's stay under the table's own name.
    for (int64_t child = 0; child <= count; ++child) {
      const auto rows = [&](HeldTable& held, std::optional<int> column, Visit visit) {
        held.ForEachRow(false, column, [&](Table::Stored row) {
          if (child_of(row.key) != child) return;
          if (child < count) row.key.number -= child << kChildShift;
          visit(row);
        });
      };
      const bool is_own = child == count;
      const RowRun* run = parts_[0]->runs.empty() ? nullptr : &parts_[0]->runs[child];
      const bool is_listed = !is_own || count == 0;
      if (run != nullptr && run->total == 0) run = nullptr;
      Write(RowEntries::OfHashTable(is_own ? name : parts_[0]->ChildName(options_.children[child])),
            rows, /*even_if_empty=*/is_listed && run == nullptr && writes_shared_entries(),
            /*pads_metadata=*/false, run);
    }
  }

  void SaveIncrement(const std::string& name) {
    RowEntries entries = RowEntries::Changed(name);
    if (options_.is_hash_table) entries = {entries.keys, entries.values};
    const auto changed = [](HeldTable& held, std::optional<int> column, Visit visit) {
      held.ForEachRow(true, column, visit);
    };
    Write(entries, changed, /*even_if_empty=*/true, /*pads_metadata=*/true);
    if (first_.column() != 0) return;
    Write(RowEntries::Removed(name),
          [](HeldTable& held, std::optional<int>, Visit visit) { held.ForEachRemoved(visit); });
  }

  void Write(const RowEntries& entries, Rows rows, bool even_if_empty = true,
             bool pads_metadata = false, const RowRun* run = nullptr) {
    std::vector<int64_t> offsets(kGroups + 1);
    for (const Part* part : parts_) {
      rows(HeldOf(*part), std::nullopt,
           [&](const Table::Stored& row) { ++offsets[GroupOf(row.key.number) + 1]; });
    }
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    const int64_t count = offsets.back();
    if (count == 0 && !even_if_empty) return;
    if (!entries.offsets.empty()) {
      writer_.Add(entries.offsets, Tensor::FromInts(DType::kInt32, {kGroups + 1}, offsets));
    }

    const auto begin = [&](const std::string& name, DType dtype, const Shape& row, bool is_kept) {
      if (name.empty()) return static_cast<EntryWriter*>(nullptr);
      EntryWriter& entry = writer_.Begin(name, dtype, Concat({is_kept ? count : 0}, row),
                                         run == nullptr ? "" : run->Slice(count, row));
      return is_kept ? &entry : nullptr;
    };
    const bool shares_keys = options_.is_hash_table && writer_.Has(entries.keys);
    EntryWriter* keys = begin(shares_keys ? "" : entries.keys, first_.key_dtype(), {}, true);
    EntryWriter* values = begin(entries.values, first_.dtype(), first_.row_shape(), true);
    EntryWriter* versions =
        begin(entries.versions, DType::kInt64, {}, options_.keeps_version() || pads_metadata);
    EntryWriter* frequencies =
        begin(entries.frequencies, DType::kInt64, {}, options_.keeps_frequency() || pads_metadata);

    std::vector<std::byte> row_copy(first_.row_bytes());
    const size_t key_bytes = SizeOf(first_.key_dtype());
    const bool has_text = first_.key_dtype() == DType::kString;
    for (const Part* part : parts_) {
      HeldTable& held = HeldOf(*part);
      const int column = part->variable->column();
      rows(held, column, [&](const Table::Stored& row) {
        if (keys != nullptr && has_text) keys->AppendString(row.key.text);
        if (keys != nullptr && !has_text) keys->AppendBytes(&row.key.number, key_bytes);
        const int64_t version = options_.keeps_version() ? row.version : 0;
        if (versions != nullptr) versions->AppendBytes(&version, sizeof version);
        if (frequencies != nullptr) frequencies->AppendBytes(&row.frequency, sizeof row.frequency);
        if (values == nullptr) return;
        held.CopyRow(column, row, row_copy.data());
        values->AppendBytes(row_copy.data(), row_copy.size());
      });
    }
  }

  const std::vector<const Part*> parts_;
  const EmbeddingVariable& first_;
  const TableOptions& options_;
  HeldTables& held_;
  BundleWriter& writer_;
};

}  // namespace

void SaveTables(const Parts& all, const SaveOptions& options, BundleWriter& writer) {
  const std::shared_ptr<HeldTables> held = Hold(all.parts);
  int64_t number = 1;
  for (auto& [table, hold] : *held) {
    if (options.kind != Kind::kIncremental) {
      table->Evict(table->options().eviction, options.global_step);
    }
    number = std::max(number, hold.history().latest + 1);
  }

  std::map<std::string, std::vector<const Part*>> by_name;
  std::vector<Table*> primaries;
  for (const Part& part : all.parts) {
    std::vector<const Part*>& together = by_name[part.StoredName()];
    if (!together.empty()) {
      const EmbeddingVariable& other = *together[0]->variable;
      Require(part.is_hash_table() && together[0]->is_hash_table() &&
                  other.dtype() == part.variable->dtype() &&
                  other.row_shape() == part.variable->row_shape() &&
                  together.back()->share.end_bucket <= part.share.first_bucket,
              "two tables would be stored as '", part.StoredName(), "'");
    }
    together.push_back(&part);
    if (part.variable->column() == 0) primaries.push_back(&part.variable->table());
  }
  for (auto& [name, parts] : by_name) {
    Saver(std::move(parts), *held, writer).Save(name, options.kind, number);
  }

  using Saved = HeldTable::Saved;
  const Saved kind = options.kind == Kind::kIncremental ? Saved::kIncrement
                     : options.kind == Kind::kExport    ? Saved::kExport
                                                        : Saved::kCheckpoint;
  writer.AfterCommit([held, primaries, number, kind] {
    for (Table* table : primaries) held->at(table).NoteSaved(number, kind);
  });
}

}  // namespace tenon::embedding
