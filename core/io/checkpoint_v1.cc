#include "core/io/checkpoint_v1.h"

#include <glob.h>

#include <memory>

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

struct Shard {
  explicit Shard(const std::string& path) : table(path), contents(ReadRecord(table, "")) {}

  TableReader table;
  proto::SavedTensorSlices contents;
};

Tensor ReadTensor(std::span<const Shard> shards, const TensorRequest& request) {
  const proto::SavedSliceMeta* listing = nullptr;
  std::vector<TensorSlice> parts;
  std::vector<const TableReader*> tables;
  for (const Shard& shard : shards) {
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

}  // namespace

std::vector<std::string> MatchFiles(const std::string& pattern) {
  if (PathExists(pattern)) return {pattern};
  glob_t matches = {};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&matches, globfree);
  if (glob(pattern.c_str(), 0, nullptr, &matches) != 0) return {};
  return {matches.gl_pathv, matches.gl_pathv + matches.gl_pathc};
}

std::vector<Tensor> ReadV1Checkpoint(std::span<const std::string> paths,
                                     std::span<const TensorRequest> requests) {
  const std::vector<Shard> shards(paths.begin(), paths.end());
  std::vector<Tensor> tensors;
  for (const TensorRequest& request : requests) {
    try {
      tensors.push_back(ReadTensor(shards, request));
    } catch (Error& error) {
      error.AddContext(StrCat("reading '", request.name, "'"));
      throw;
    }
  }
  return tensors;
}

}  // namespace tenon
