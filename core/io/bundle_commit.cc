#include "core/io/bundle_commit.h"

#include <algorithm>
#include <set>
#include <vector>

#include "core/graph/proto_convert.h"
#include "core/io/bundle_format.h"
#include "core/io/bundle_writer.h"
#include "core/io/durable.h"

namespace tenon {
namespace {

std::string IndexBytes(const BundleEntries& entries, int num_shards) {
  proto::BundleHeaderProto header;
  header.set_num_shards(num_shards);
  header.mutable_version()->set_producer(kBundleVersion);
  TableEntries table = {{"", header.SerializeAsString()}};
  for (const auto& [key, entry] : entries) {
    table.emplace_hint(table.end(), key, entry.SerializeAsString());
  }
  return BuildTable(table);
}

// The shard count in the names of the data files that are in use, or -1.
int CurrentShardCount(const std::string& prefix) {
  if (!PathExists(BundleIndexPath(prefix))) return -1;
  try {
    proto::BundleHeaderProto header;
    const std::optional<std::string> stored = TableReader(BundleIndexPath(prefix)).Find("");
    return stored && header.ParseFromString(*stored) ? header.num_shards() : -1;
  } catch (const Error& error) {
    if (error.code() != Code::kDataLoss) throw;
    return -1;
  }
}

bool IsShardSuffix(std::string_view text) {
  const auto is_number = [](std::string_view digits) {
    return digits.size() >= 5 && digits.find_first_not_of("0123456789") == std::string_view::npos;
  };
  const size_t middle = text.find("-of-");
  return middle != std::string_view::npos && is_number(text.substr(0, middle)) &&
         is_number(text.substr(middle + 4));
}

void RemoveDataFiles(const std::string& prefix, std::span<const std::string> except) {
  const std::string start = BaseNameOf(prefix) + ".data-";
  std::set<std::string> kept;
  for (const std::string& path : except) kept.insert(BaseNameOf(path));
  for (const std::string& name : ListDirectory(DirectoryOf(prefix))) {
    if (name.starts_with(start) && IsShardSuffix(std::string_view(name).substr(start.size())) &&
        !kept.contains(name)) {
      TryRemove(JoinPath(DirectoryOf(prefix), name));
    }
  }
}

// Names the data files by `num_shards`, which the current index must not use, and then replaces the
// index. Returns their new paths.
std::vector<std::string> Publish(const std::string& prefix, const BundleEntries& entries,
                                 std::span<const std::string> data_paths, DataFiles handling,
                                 int num_shards) {
  const std::string index_path = BundleIndexPath(prefix);
  PendingFile index(index_path);
  index.file().Append(IndexBytes(entries, num_shards));
  std::vector<std::string> paths;
  try {
    for (const std::string& from : data_paths) {
      const std::string& to =
          paths.emplace_back(BundleDataPath(prefix, static_cast<int>(paths.size()), num_shards));
      if (handling == DataFiles::kMove) {
        RenameFile(from, to);
        continue;
      }
      if (PathExists(to)) TryRemove(to);
      if (!LinkFile(from, to)) CopyFile(File::OpenToRead(from), to);
    }
    SyncDirectory(DirectoryOf(prefix));
    index.MoveTo(index_path);
  } catch (const Error&) {
    // Over a network, a rename can take effect and still report a failure.
    if (index.file().IsStillAtPath()) std::ranges::for_each(paths, TryRemove);
    throw;
  }
  SyncDirectory(DirectoryOf(prefix));
  RemoveDataFiles(prefix, paths);
  return paths;
}

}  // namespace

void AddBundleEntry(BundleEntries& entries, const std::string& key,
                    const proto::BundleEntryProto& entry) {
  Require(!key.empty(), "a tensor's name cannot be empty");
  const auto [position, is_new] = entries.try_emplace(key, entry);
  if (is_new) return;
  proto::BundleEntryProto& existing = position->second;
  Require(!existing.slices().empty() && !entry.slices().empty(), "the key occurs twice");
  const Shape shape = FromProto(entry.shape());
  const Shape existing_shape = FromProto(existing.shape());
  Require(existing.dtype() == entry.dtype() && existing_shape == shape, "one slice is of ",
          DTypeFromNumber(existing.dtype()), existing_shape, ", and another of ",
          DTypeFromNumber(entry.dtype()), shape);
  existing.mutable_slices()->MergeFrom(entry.slices());
}

// Two files cannot be replaced at once. So if the old data files have the names that the new ones
// need, the new bundle is first published with a shard count that is one too high. Readers open
// only the shards that entries name, so the missing one does no harm.
void CommitBundle(const std::string& prefix, const BundleEntries& entries,
                  std::span<const std::string> data_paths, DataFiles handling) {
  const DirectoryLock lock(DirectoryOf(prefix));
  const int count = static_cast<int>(data_paths.size());
  if (CurrentShardCount(prefix) != count) {
    Publish(prefix, entries, data_paths, handling, count);
  } else {
    const std::vector<std::string> interim =
        Publish(prefix, entries, data_paths, handling, count + 1);
    Publish(prefix, entries, interim, DataFiles::kKeep, count);
  }
}

void MergeBundles(std::span<const std::string> sources, const std::string& prefix) {
  BundleEntries entries;
  std::vector<std::string> data_paths;
  std::vector<std::string> spent;
  for (const std::string& source : sources) {
    const BundleIndex index(source);
    std::map<int, int> new_ids;
    for (const auto& [key, stored] : index.entries) {
      try {
        proto::BundleEntryProto entry = index.Entry(key);
        if (entry.slices().empty()) {
          const auto [id, is_new] = new_ids.try_emplace(entry.shard_id(), data_paths.size());
          if (is_new) data_paths.push_back(BundleDataPath(source, id->first, index.num_shards));
          entry.set_shard_id(id->second);
        }
        AddBundleEntry(entries, key, entry);
      } catch (Error& error) {
        error.AddContext(StrCat("merging '", key, "' from '", source, "'"));
        throw;
      }
    }
    if (!IsSameFile(index.path, BundleIndexPath(prefix))) spent.push_back(source);
  }
  for (const std::string& path : data_paths) File::OpenToRead(path).Sync();
  EnsureDirectory(DirectoryOf(prefix), /*parents=*/false);
  RemoveAbandoned(DirectoryOf(prefix));
  CommitBundle(prefix, entries, data_paths, DataFiles::kKeep);
  std::ranges::for_each(spent, RemoveBundle);
}

void RemoveBundle(const std::string& prefix) {
  const std::string index = BundleIndexPath(prefix);
  if (TryRemove(index) || !PathExists(index)) RemoveDataFiles(prefix, {});
}

}  // namespace tenon
