#include "core/io/checkpoint_v1.h"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <set>

#include "core/graph/proto_convert.h"
#include "core/io/table.h"
#include "core/io/tensor_slice.h"
#include "proto/checkpoint.pb.h"

namespace tenon {
namespace {

proto::SavedTensorSlices ReadRecord(const TableReader& table, std::string_view key) {
  const std::optional<std::string> bytes = table.Find(key);
  proto::SavedTensorSlices record;
  if (!bytes || !record.ParseFromString(*bytes)) {
    Fail(Code::kDataLoss, "'", table.path(), "' is damaged: a record is missing or not valid");
  }
  return record;
}

// Any file that is named is taken for a V1 checkpoint, but people also name a bundle by one of its.
TableReader OpenShard(const std::string& path) {
  const size_t dot = path.rfind('.');
  const std::string ending = dot == std::string::npos ? "" : path.substr(dot);
  if (ending == ".index" || ending == ".meta" || ending.starts_with(".data-")) {
    const std::string prefix = path.substr(0, dot);
    if (ending.find('/') == std::string::npos && PathExists(BundleIndexPath(prefix))) {
      Fail(Code::kDataLoss, "'", path, "' is one file of a checkpoint; use its prefix, '", prefix,
           "'");
    }
  }
  return TableReader(path);
}

}  // namespace

void FailForMissingCheckpoint(const std::string& prefix, std::string_view cause) {
  std::string advice;
  if (IsDirectory(prefix)) {
    advice = "; that is a directory, and a checkpoint is named by its prefix";
    std::vector<std::string> names = {"variables/variables.index"};
    std::ranges::reverse_copy(ListDirectory(prefix), std::back_inserter(names));
    for (const std::string& name : names) {
      const std::string path = JoinPath(prefix, name);
      if (!name.ends_with(".index") || !PathExists(path)) continue;
      advice += StrCat(", such as '", path.substr(0, path.rfind('.')), "'");
      break;
    }
  }
  Fail(Code::kNotFound, "there is no checkpoint at '", prefix, "': ", cause, advice);
}

struct V1Reader::Shard {
  explicit Shard(const std::string& path)
      : table(OpenShard(path)), contents(ReadRecord(table, "")) {}

  TableReader table;
  proto::SavedTensorSlices contents;
};

Tensor V1Reader::ReadTensor(const TensorRequest& request) const {
  const proto::SavedSliceMeta* listing = nullptr;
  std::vector<TensorSlice> parts;
  std::vector<const TableReader*> tables;
  for (const Shard& shard : shards_) {
    for (const proto::SavedSliceMeta& each : shard.contents.meta().tensor()) {
      if (each.name() != request.name) continue;
      listing = &each;
      for (const auto& part : each.slice()) {
        parts.push_back(TensorSlice::FromMessage(part, FromProto(each.shape())));
        tables.push_back(&shard.table);
      }
    }
  }
  if (listing == nullptr) Fail(Code::kNotFound, "the checkpoint has no such tensor");
  const DType dtype = DTypeFromNumber(listing->type());
  Require(request.dtype == DType::kInvalid || request.dtype == dtype, "expected ", request.dtype,
          ", but the checkpoint has ", dtype);
  const TensorSlice wanted = request.slice.empty() ? TensorSlice::Whole(FromProto(listing->shape()))
                                                   : TensorSlice::Parse(request.slice);
  return wanted.Assemble(dtype, parts, [&](size_t i) {
    proto::SavedTensorSlices record = ReadRecord(*tables[i], parts[i].Key(request.name));
    proto::TensorProto& elements = *record.mutable_data()->mutable_data();
    elements.set_dtype(listing->type());
    elements.clear_tensor_shape();
    ToProto(parts[i].shape(), *elements.mutable_tensor_shape());
    return FromProto(elements);
  });
}

std::vector<std::string> V1Shards(const std::string& path) {
  if (PathExists(path) && !IsDirectory(path)) return {path};
  constexpr std::string_view kAnyShard =
      "-?????"
      "-of-";
  const size_t at = path.rfind(kAnyShard);
  if (at == std::string::npos) return {};
  int count = 0;
  const char* end = path.data() + path.size();
  if (std::from_chars(path.data() + at + kAnyShard.size(), end, count).ptr != end) return {};
  std::vector<std::string> paths;
  for (int shard = 0; shard < count; ++shard) {
    if (!PathExists(paths.emplace_back(ShardedName(path.substr(0, at), shard, count)))) return {};
  }
  return paths;
}

V1Reader::V1Reader(std::span<const std::string> paths) : shards_(paths.begin(), paths.end()) {}

V1Reader::~V1Reader() = default;

std::vector<std::string_view> V1Reader::Names() const {
  std::set<std::string_view> names;
  for (const Shard& shard : shards_) {
    for (const auto& each : shard.contents.meta().tensor()) names.insert(each.name());
  }
  return {names.begin(), names.end()};
}

std::optional<StoredTensor> V1Reader::Find(std::string_view name) const {
  for (const Shard& shard : shards_) {
    for (const auto& each : shard.contents.meta().tensor()) {
      if (each.name() == name) return {{DTypeFromNumber(each.type()), FromProto(each.shape())}};
    }
  }
  return std::nullopt;
}

std::vector<Tensor> V1Reader::Read(std::span<const TensorRequest> requests) const {
  std::vector<Tensor> tensors;
  for (const TensorRequest& request : requests) {
    try {
      tensors.push_back(ReadTensor(request));
    } catch (Error& error) {
      error.AddContext(StrCat("reading '", request.name, "'"));
      throw;
    }
  }
  return tensors;
}

}  // namespace tenon
