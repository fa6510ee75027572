// Saving and restoring checkpoints.

#include <glob.h>

#include <memory>

#include "core/base/file.h"
#include "core/graph/confinement.h"
#include "core/io/checkpoint_v1.h"
#include "core/io/saveable.h"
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

// A global step, which is negative if there is none, and then perhaps the kind of save.
SaveOptions OptionsFrom(const Tensor& tensor) {
  const std::vector<int64_t> numbers = tensor.ToInts();
  SaveOptions options;
  if (!numbers.empty() && numbers[0] >= 0) options.global_step = numbers[0];
  if (numbers.size() < 2) return options;
  Require(numbers[1] >= 0 && numbers[1] <= static_cast<int>(SaveOptions::Kind::kIncremental),
          numbers[1], " is not a kind of save");
  options.kind = static_cast<SaveOptions::Kind>(numbers[1]);
  return options;
}

// As in DeepRec, this also takes handles and saves what they hold, and `has_ev` says that the first
// tensor is not to be written.
Kernel SaveCpu(const BindContext& c) {
  const Attrs& attrs = c.attrs();
  return [&attrs, has_options = attrs.Has("has_ev") && attrs.Bool("has_ev")](Step& s) {
    RequireCheckpointAccess(attrs, Text(s.input(0)), Access::kWrite);
    std::vector<TensorToSave> tensors;
    for (int i = has_options ? 1 : 0; i + 3 < s.num_inputs(); ++i) {
      tensors.push_back({s.in<TString>(1)[i], &s.input(i + 3), s.in<TString>(2)[i]});
    }
    SaveCheckpoint(Text(s.input(0)), tensors,
                   has_options ? OptionsFrom(s.input(3)) : SaveOptions{});
  };
}

void RestoreV2Shape(ShapeContext& c) {
  CheckNamesAndSlices(c, c.num_outputs());
  ShapesFromSlices(c);
}

void RestoreV1Shape(ShapeContext& c) {
  for (int i = 0; i < c.num_inputs(); ++i) c.InputWithRank(i, 0);
  if (c.num_inputs() > 2) ShapesFromSlices(c);
}

// A directory that exists is meant as it is written, whatever characters its name has.
std::string WithDirectoryEscaped(const std::string& pattern) {
  if (!IsDirectory(DirectoryOf(pattern))) return pattern;
  std::string escaped;
  for (const char letter : DirectoryOf(pattern)) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return JoinPath(escaped, BaseNameOf(pattern));
}

// The shards of a V1 checkpoint, which these ops name by a shell pattern. A file with that very
// name matches alone, and a bundle's files never do.
std::vector<std::string> MatchV1Files(const std::string& pattern) {
  if (std::vector<std::string> shards = V1Shards(pattern); !shards.empty()) return shards;
  glob_t matches = {};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&matches, globfree);
  if (glob(WithDirectoryEscaped(pattern).c_str(), 0, nullptr, &matches) != 0) return {};
  std::vector<std::string> paths(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  std::erase_if(paths, [](const std::string& path) {
    return IsDirectory(path) || path.ends_with(".index") || path.ends_with(".meta") ||
           BaseNameOf(path).find(".data-") != std::string::npos;
  });
  return paths;
}

// Only RestoreV2 reads bundles; every version reads the format before them.
Kernel RestoreCpu(const BindContext& c) {
  std::vector<TensorRequest> requests(c.num_outputs());
  for (int i = 0; i < c.num_outputs(); ++i) requests[i].dtype = c.output_dtype(i);
  return [requests, &attrs = c.attrs(),
          reads_bundles = c.op_name() == "RestoreV2"](Step& s) mutable {
    for (int i = 0; i < s.num_outputs(); ++i) {
      requests[i].name = s.in<TString>(1)[i];
      if (s.num_inputs() > 2) requests[i].slice = s.in<TString>(2)[i];
    }
    const std::string prefix = Text(s.input(0));
    RequireCheckpointAccess(attrs, prefix, Access::kRead);
    std::vector<Tensor> tensors;
    if (reads_bundles && CheckpointExists(prefix)) {
      tensors = CheckpointReader(prefix).Read(requests);
    } else if (const std::vector<std::string> paths = MatchV1Files(prefix); !paths.empty()) {
      // A pattern such as `.*` can match its way out of a folder.
      if (const Confinement* confinement = ConfinementOf(attrs)) {
        for (const std::string& path : paths) confinement->RequireMatch(prefix, path);
      }
      tensors = V1Reader(paths).Read(requests);
    } else {
      const std::string index = StrCat(", and '", BundleIndexPath(prefix), "' is missing");
      FailForMissingCheckpoint(prefix, StrCat("no file matches that", reads_bundles ? index : ""));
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
    const std::string destination = Text(s.input(1));
    RequireCheckpointAccess(attrs, destination, Access::kWrite);
    std::vector<std::string> sources;
    for (const TString& source : s.input(0).values<TString>()) {
      RequireCheckpointAccess(attrs, source, Access::kWrite);  // Merging removes it.
      const std::string index = BundleIndexPath(source);
      const bool exists = PathExists(index);
      Require(exists || attrs.Bool("allow_missing_files"), "'", index, "' is missing");
      if (exists) sources.emplace_back(source.view());
    }
    Require(!sources.empty(), "none of the checkpoints to merge exists");
    MergeBundles(sources, destination);
    if (!attrs.Bool("delete_old_dirs")) return;
    // This fails, as it should, for a directory that still holds anything.
    for (const TString& source : s.input(0).values<TString>()) {
      // The slash keeps a symbolic link from being removed.
      if (const std::string folder = DirectoryOf(source); !folder.empty()) TryRemove(folder + "/");
    }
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
     .cpu = SaveCpu,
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
