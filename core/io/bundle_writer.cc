#include "core/io/bundle_writer.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <map>
#include <vector>

#include "core/base/file.h"
#include "core/graph/proto_convert.h"
#include "core/io/bundle_format.h"
#include "core/io/crc32c.h"
#include "core/io/tensor_slice.h"
#include "proto/checkpoint.pb.h"

namespace tenon {
namespace {

using Entries = std::map<std::string, proto::BundleEntryProto>;

// A file that is written under another name, and removed unless it is committed.
class PendingFile {
 public:
  explicit PendingFile(const std::string& path) : path_(path), file_(File::Create(Unique(path))) {}
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile() { unlink(file_.path().c_str()); }

  void Append(std::string_view bytes) { file_.Append(bytes); }
  void Commit() {
    file_.Close();
    RenameFile(file_.path(), path_);
  }

 private:
  static std::string Unique(const std::string& path) {
    static std::atomic<uint64_t> count = 0;
    return StrCat(path, ".tempstate", getpid(), "-", count++);
  }

  std::string path_;
  File file_;
};

void CreateDirectoryOf(const std::string& prefix) {
  const std::string directory = DirectoryOf(prefix);
  if (!directory.empty() && mkdir(directory.c_str(), 0777) != 0 && errno != EEXIST) {
    FailWithErrno("create the directory", directory);
  }
}

// Slices of one tensor gather under its name. Any other repeated key is an error.
void AddEntry(Entries& entries, const std::string& key, const proto::BundleEntryProto& entry) {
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

std::string IndexBytes(const Entries& entries, int num_shards) {
  proto::BundleHeaderProto header;
  header.set_num_shards(num_shards);
  header.mutable_version()->set_producer(kBundleVersion);
  TableEntries table = {{"", header.SerializeAsString()}};
  for (const auto& [key, entry] : entries) {
    table.emplace_hint(table.end(), key, entry.SerializeAsString());
  }
  return BuildTable(table);
}

proto::BundleEntryProto NewEntry(DType dtype, const Shape& shape) {
  proto::BundleEntryProto entry;
  entry.set_dtype(static_cast<proto::DataType>(dtype));
  ToProto(shape, *entry.mutable_shape());
  return entry;
}

proto::BundleEntryProto AppendTensor(const Tensor& tensor, PendingFile& data, int64_t offset) {
  uint32_t crc = 0;
  std::string encoded;
  std::string_view bytes;
  if (IsPlain(tensor.dtype())) {
    bytes = {tensor.data<char>(), tensor.bytes()};
    crc = Crc32c(bytes);
  } else if (tensor.dtype() == DType::kString) {
    bytes = encoded = EncodeStrings(tensor.values<TString>(), crc);
  } else {
    Fail(Code::kUnimplemented, tensor.dtype(), " tensors cannot be saved");
  }
  data.Append(bytes);
  proto::BundleEntryProto entry = NewEntry(tensor.dtype(), tensor.shape());
  entry.set_offset(offset);
  entry.set_size(std::ssize(bytes));
  entry.set_crc32c(MaskCrc32c(crc));
  return entry;
}

// Lists a part under its tensor's name, and returns the key that its data goes under.
std::string RegisterSlice(const TensorToSave& tensor, Entries& entries) {
  if (tensor.slice.empty()) return std::string(tensor.name);
  const TensorSlice slice = TensorSlice::Parse(tensor.slice);
  Require(slice.shape() == tensor.value->shape(), "the slice '", tensor.slice, "' has shape ",
          slice.shape(), ", but the tensor has ", tensor.value->shape());
  if (slice.is_whole()) return std::string(tensor.name);
  proto::BundleEntryProto listing = NewEntry(tensor.value->dtype(), slice.full_shape());
  slice.ToMessage(*listing.add_slices());
  AddEntry(entries, std::string(tensor.name), listing);
  return slice.Key(tensor.name);
}

}  // namespace

void WriteBundle(const std::string& prefix, std::span<const TensorToSave> tensors) {
  CreateDirectoryOf(prefix);
  PendingFile data(BundleDataPath(prefix, 0, 1));
  Entries entries;
  int64_t offset = 0;
  for (const TensorToSave& tensor : tensors) {
    try {
      const std::string key = RegisterSlice(tensor, entries);
      const proto::BundleEntryProto entry = AppendTensor(*tensor.value, data, offset);
      AddEntry(entries, key, entry);
      offset += entry.size();
    } catch (Error& error) {
      error.AddContext(StrCat("saving '", tensor.name, "'"));
      throw;
    }
  }
  PendingFile index(BundleIndexPath(prefix));
  index.Append(IndexBytes(entries, 1));
  data.Commit();
  index.Commit();
}

void MergeBundles(std::span<const std::string> sources, const std::string& prefix) {
  Entries entries;
  std::map<std::string, int> shards;  // From a data file's old path to its new number.
  for (const std::string& source : sources) {
    const BundleIndex index(source);
    for (const auto& [key, stored] : index.entries) {
      try {
        proto::BundleEntryProto entry = index.Entry(key);
        if (entry.slices().empty()) {
          const std::string path = BundleDataPath(source, entry.shard_id(), index.num_shards);
          entry.set_shard_id(shards.try_emplace(path, shards.size()).first->second);
        }
        AddEntry(entries, key, entry);
      } catch (Error& error) {
        error.AddContext(StrCat("merging '", key, "' from '", source, "'"));
        throw;
      }
    }
  }
  CreateDirectoryOf(prefix);
  const int num_shards = static_cast<int>(shards.size());
  PendingFile index(BundleIndexPath(prefix));
  index.Append(IndexBytes(entries, num_shards));
  for (const auto& [path, shard] : shards) {
    RenameFile(path, BundleDataPath(prefix, shard, num_shards));
  }
  for (const std::string& source : sources) unlink(BundleIndexPath(source).c_str());
  index.Commit();
}

}  // namespace tenon
