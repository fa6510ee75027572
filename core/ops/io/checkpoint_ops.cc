// Saving and restoring checkpoints.

#include <unistd.h>

#include "core/base/file.h"
#include "core/io/bundle_reader.h"
#include "core/io/bundle_writer.h"
#include "core/io/checkpoint_v1.h"
#include "core/io/tensor_slice.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

std::string Text(const Tensor& scalar) { return std::string(scalar.scalar<TString>().view()); }

// Inputs 0 to 2 are a prefix, and a name and a slice for each of `count` tensors.
void CheckNamesAndSlices(const ShapeContext& c, int count) {
  c.InputWithRank(0, 0);
  for (const int input : {1, 2}) {
    const Dim length = c.InputWithRank(input, 1)[0];
    Require(length == kUnknownDim || length == count, c.InputName(input), " has ", length,
            " elements, but there are ", count, " tensors");
  }
}

// At run time the shapes are left to the kernel, which hands over the tensors that it has read.
void ShapesFromSlices(ShapeContext& c) {
  const Tensor* slices = c.at_run_time() ? nullptr : c.Value(2);
  for (int i = 0; slices != nullptr && i < c.num_outputs(); ++i) {
    const TString& slice = slices->data<TString>()[i];
    if (!slice.empty()) c.SetOutput(i, TensorSlice::Parse(slice).shape());
  }
}

void SaveShape(ShapeContext& c) { CheckNamesAndSlices(c, c.num_inputs() - 3); }

void Save(Step& s) {
  std::vector<TensorToSave> tensors;
  for (int i = 0; i + 3 < s.num_inputs(); ++i) {
    tensors.push_back({s.in<TString>(1)[i], &s.input(i + 3), s.in<TString>(2)[i]});
  }
  WriteBundle(Text(s.input(0)), tensors);
}

void RestoreV2Shape(ShapeContext& c) {
  CheckNamesAndSlices(c, c.num_outputs());
  ShapesFromSlices(c);
}

void RestoreV1Shape(ShapeContext& c) {
  for (int i = 0; i < c.num_inputs(); ++i) c.InputWithRank(i, 0);
  if (c.num_inputs() > 2) ShapesFromSlices(c);
}

// Only RestoreV2 reads bundles; every version reads the format before them.
Kernel RestoreCpu(const BindContext& c) {
  std::vector<TensorRequest> requests(c.num_outputs());
  for (int i = 0; i < c.num_outputs(); ++i) requests[i].dtype = c.output_dtype(i);
  return [requests, reads_bundles = c.op_name() == "RestoreV2"](Step& s) mutable {
    for (int i = 0; i < s.num_outputs(); ++i) {
      requests[i].name = s.in<TString>(1)[i];
      if (s.num_inputs() > 2) requests[i].slice = s.in<TString>(2)[i];
    }
    const std::string prefix = Text(s.input(0));
    std::vector<Tensor> tensors;
    if (reads_bundles && PathExists(BundleIndexPath(prefix))) {
      tensors = BundleReader(prefix).Read(requests);
    } else if (const std::vector<std::string> paths = MatchFiles(prefix); !paths.empty()) {
      tensors = ReadV1Checkpoint(paths, requests);
    } else {
      Fail(Code::kNotFound, "there is no checkpoint at '", prefix, "': no file matches that",
           reads_bundles ? StrCat(", and '", BundleIndexPath(prefix), "' is missing") : "");
    }
    for (int i = 0; i < s.num_outputs(); ++i) s.SetOutput(i, std::move(tensors[i]));
  };
}

void MergeShape(ShapeContext& c) {
  c.InputWithRank(0, 1);
  c.InputWithRank(1, 0);
}

Kernel MergeCpu(const BindContext& c) {
  return [&attrs = c.attrs()](Step& s) {
    std::vector<std::string> sources;
    for (const TString& source : s.input(0).values<TString>()) {
      const std::string index = BundleIndexPath(source);
      const bool exists = PathExists(index);
      Require(exists || attrs.Bool("allow_missing_files"), "'", index, "' is missing");
      if (exists) sources.emplace_back(source.view());
    }
    Require(!sources.empty(), "none of the checkpoints to merge exists");
    const std::string destination = Text(s.input(1));
    MergeBundles(sources, destination);
    if (!attrs.Bool("delete_old_dirs")) return;
    // This fails, as it should, for a directory that still holds anything.
    for (const TString& source : s.input(0).values<TString>()) rmdir(DirectoryOf(source).c_str());
  };
}

void ShardNameShape(ShapeContext& c) {
  for (int i = 0; i < c.num_inputs(); ++i) c.InputWithRank(i, 0);
  ScalarOutputs(c);
}

void ShardedFilename(Step& s) {
  *s.out<TString>(0) = ShardedName(*s.in<TString>(0), *s.in<int32_t>(1), *s.in<int32_t>(2));
}

void ShardedFilespec(Step& s) {
  const std::string_view basename = *s.in<TString>(0);
  std::string pattern = ShardedName(basename, 0, *s.in<int32_t>(1));
  *s.out<TString>(0) = pattern.replace(basename.size() + 1, 5, 5, '?');
}

constexpr const char* kTensorListAttrs = "dtypes: list(type) >= 1";
constexpr const char* kRestoreV1Attrs = "dt: type; preferred_shard: int = -1";

constexpr OpSpec kOps[] = {
    {.signature =
         "SaveV2(prefix: string, tensor_names: string, shape_and_slices: string, tensors: dtypes)"
         " -> ()",
     .attrs = kTensorListAttrs,
     .shape = SaveShape,
     .cpu = [](const BindContext&) -> Kernel { return Save; },
     .effect = Effect::kOther},
    {.signature = "RestoreV2(prefix: string, tensor_names: string, shape_and_slices: string)"
                  " -> (tensors: dtypes)",
     .attrs = kTensorListAttrs,
     .shape = RestoreV2Shape,
     .cpu = RestoreCpu,
     .effect = Effect::kReadsState,
     .value_inputs = "shape_and_slices"},
    {.signature = "Restore(file_pattern: string, tensor_name: string) -> (tensor: dt)",
     .attrs = kRestoreV1Attrs,
     .shape = RestoreV1Shape,
     .cpu = RestoreCpu,
     .effect = Effect::kReadsState},
    {.signature = "RestoreSlice(file_pattern: string, tensor_name: string, shape_and_slice: string)"
                  " -> (tensor: dt)",
     .attrs = kRestoreV1Attrs,
     .shape = RestoreV1Shape,
     .cpu = RestoreCpu,
     .effect = Effect::kReadsState,
     .value_inputs = "shape_and_slice"},
    {.signature =
         "MergeV2Checkpoints(checkpoint_prefixes: string, destination_prefix: string) -> ()",
     .attrs = "delete_old_dirs: bool = true; allow_missing_files: bool = false",
     .shape = MergeShape,
     .cpu = MergeCpu,
     .effect = Effect::kOther},
    {.signature =
         "ShardedFilename(basename: string, shard: int32, num_shards: int32) -> (filename: string)",
     .shape = ShardNameShape,
     .cpu = [](const BindContext&) -> Kernel { return ShardedFilename; }},
    {.signature = "ShardedFilespec(basename: string, num_shards: int32) -> (filename: string)",
     .shape = ShardNameShape,
     .cpu = [](const BindContext&) -> Kernel { return ShardedFilespec; }},
};

}  // namespace

OpList CheckpointOps() { return kOps; }

}  // namespace tenon
