#include "core/embedding/checkpoint.h"

#include <set>
#include <sstream>

namespace tenon::embedding {
namespace {

constexpr std::string_view kAttributesInfix = "/.ATTRIBUTES/";

bool EndsComponent(std::string_view name, size_t at) {
  return at == name.size() || name[at] == '/';
}

// Where the last component that is `stem` and a number begins and ends, with its slash.
std::optional<std::pair<size_t, size_t>> FindNumbered(std::string_view name,
                                                      std::string_view stem) {
  const size_t begin = name.rfind(stem);
  // An object's path may have a component of that form by chance.
  const size_t path_end = name.find(kAttributesInfix);
  if (begin == std::string_view::npos || (path_end != std::string_view::npos && begin < path_end)) {
    return std::nullopt;
  }
  const size_t digits = begin + stem.size();
  const size_t end = std::min(name.find_first_not_of("0123456789", digits), name.size());
  if (end == digits || !EndsComponent(name, end)) return std::nullopt;
  return std::pair(begin, end);
}

// Empty unless `spec` has a run for each child of a hash table, and one more.
std::vector<RowRun> ParseRuns(const std::string& spec, const TableOptions& options) {
  std::istringstream words(spec);
  std::string word;
  if (!options.is_hash_table || !(words >> word) || word != "rows") return {};
  std::vector<RowRun> runs(options.children.size() + 1);
  for (RowRun& run : runs) {
    if (!(words >> run.first >> run.total)) return {};
  }
  return words >> word ? std::vector<RowRun>() : runs;
}

}  // namespace

std::string RowRun::Slice(int64_t count, const Shape& row) const {
  std::string dims = StrCat(total);
  std::string extents = StrCat(first, ",", count);
  for (const Dim dim : row) {
    dims += StrCat(" ", dim);
    extents += ":-";
  }
  return StrCat(dims, " ", extents);
}

Part::Part(EmbeddingVariable& variable, std::string_view name, const Share& share)
    : variable(&variable), share(share) {
  const std::string_view stem = is_hash_table() ? "/HashTable_" : "/part_";
  if (const auto number = FindNumbered(name, stem)) {
    before = name.substr(0, number->first);
    after = name.substr(number->second);
    is_numbered = !is_hash_table();
    return;
  }
  // A slot's name continues its table's, and the number goes between the two.
  std::string_view primary = variable.primary_name();
  if (const auto number = FindNumbered(primary, stem)) primary = primary.substr(0, number->first);
  size_t split = name.size();
  if (name.starts_with(primary) && name.substr(primary.size()).starts_with('/') &&
      name.find(kAttributesInfix) == std::string_view::npos) {
    split = primary.size();
  }
  before = name.substr(0, split);
  after = name.substr(split);
  is_numbered = share.partitions > 1;
}

std::string Part::PartName(int64_t partition) const {
  return StrCat(before, "/part_", partition, after);
}

std::string Part::ChildName(std::string_view child) const {
  const std::string name = WholeName();
  const size_t slot = std::min(name.find(kSlotsInfix), name.size());
  // An object checkpoint's keys must stay below the object's path.
  const bool is_by_object = name.find(kAttributesInfix) != std::string::npos;
  return StrCat(is_by_object ? name.substr(0, slot) + "/" : "", child, name.substr(slot));
}

Parts PartsOf(std::span<const Saveable::Member> group) {
  Parts all;
  for (const Saveable::Member& member : group) {
    auto& variable = static_cast<EmbeddingVariable&>(*member.resource);
    const TableOptions& options = variable.table().options();
    Part& part = all.parts.emplace_back(variable, member.name, options.share);
    part.runs = ParseRuns(member.spec, options);
    Require(member.spec.empty() || member.spec == "merge" || !part.runs.empty(), "the table '",
            member.name, "' cannot be stored as the slice '", member.spec, "'");
    all.merge = all.merge || member.spec == "merge";
  }
  return all;
}

RowEntries RowEntries::Full(std::string_view name) {
  return {StrCat(name, "-keys"), StrCat(name, "-values"), StrCat(name, "-versions"),
          StrCat(name, "-freqs"), StrCat(name, "-partition_offset")};
}

RowEntries RowEntries::Waiting(std::string_view name) {
  return {StrCat(name, "-keys_filtered"), "", StrCat(name, "-versions_filtered"),
          StrCat(name, "-freqs_filtered"), StrCat(name, "-partition_filter_offset")};
}

RowEntries RowEntries::Changed(std::string_view name) {
  return {StrCat(name, "-sparse_incr_keys"), StrCat(name, "-sparse_incr_values"),
          StrCat(name, "-sparse_incr_versions"), StrCat(name, "-sparse_incr_freqs"),
          StrCat(name, "-incr_partition_offset")};
}

RowEntries RowEntries::Removed(std::string_view name) {
  return {.keys = StrCat(name, "-sparse_incr_removed_keys")};
}

RowEntries RowEntries::OfHashTable(std::string_view name) {
  return {StrCat(name.substr(0, name.find(kSlotsInfix)), "/ids"), std::string(name)};
}

std::shared_ptr<HeldTables> Hold(std::span<const Part> parts) {
  std::set<Table*> tables;
  for (const Part& part : parts) tables.insert(&part.variable->table());
  auto held = std::make_shared<HeldTables>();
  for (Table* table : tables) held->try_emplace(table, *table);
  return held;
}

}  // namespace tenon::embedding
