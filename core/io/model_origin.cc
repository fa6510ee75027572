#include "core/io/model_origin.h"

#include <set>

#include "core/base/file_source.h"
#include "core/io/bundle_writer.h"
#include "core/io/durable.h"

namespace tenon {
namespace {

// Small files are kept in memory. A larger one is kept open, which outlasts its being removed or
// replaced, and takes no memory. Past both limits only the path is kept.
constexpr int64_t kMaxKeptBytes = 256 << 10;
constexpr int kMaxKeptOpen = 16;
// Symbolic links can form loops, or lead to the whole disk.
constexpr int kMaxDepth = 8;
constexpr int kMaxEntries = 50'000;

void RequireUnchanged(const ModelFile& file) {
  if (file.open->ModifiedNanos() == file.modified_nanos) return;
  Fail(Code::kFailedPrecondition, "'", file.open->path(),
       "' was overwritten after the model was loaded");
}

}  // namespace

ModelFile ModelFile::Of(std::string name, std::string bytes) {
  return {.name = std::move(name), .bytes = std::move(bytes)};
}

ModelFile ModelFile::At(std::string name, std::string path) {
  return {.name = std::move(name), .path = std::move(path)};
}

void ModelFile::CopyTo(File& out) const {
  if (bytes) return out.Append(*bytes);
  if (open == nullptr) return AppendFile(File::OpenToRead(path), out);
  AppendFile(*open, out);
  RequireUnchanged(*this);
}

std::string ModelFile::Read() const {
  if (bytes) return *bytes;
  if (open == nullptr) return ReadWholeFile(path);
  std::string contents(open->Size(), '\0');
  open->ReadAt(0, contents.size(), contents.data());
  RequireUnchanged(*this);
  return contents;
}

ModelOrigin::ModelOrigin(const std::string& directory, const SavedModelFile& file, size_t index,
                         const proto::SaverDef& saver, std::span<const proto::AssetFileDef> assets)
    : meta_graph_index_(index), saver_(saver) {
  Keep(directory, BaseNameOf(file.path()), 0);
  if (FindMounted(directory).source != nullptr) {
    // It cannot be listed.
    std::set<std::string> names;
    for (const auto& asset : assets) names.insert(JoinPath("assets", asset.filename()));
    for (const std::string& name : names) Keep(directory, name, 0);
  } else {
    for (const char* name : {"assets", "assets.extra", "keras_metadata.pb"}) {
      if (PathExists(JoinPath(directory, name))) Keep(directory, name, 0);
    }
  }
  const std::string prefix = JoinPath(directory, "variables/variables");
  if (file.tag_sets().size() > 1 && CheckpointExists(prefix)) {
    checkpoint_ = std::make_unique<CheckpointReader>(prefix);
  }
}

void ModelOrigin::RequireSavable() const {
  if (entries_seen_ > kMaxEntries) {
    Fail(Code::kResourceExhausted, "the model's assets are more than the limit of ", kMaxEntries,
         " files and folders");
  }
  for (const ModelFile& file : files_) {
    Require(StrCat(file.name, "/").find("/../") == std::string::npos,
            "an asset's name must be a path within assets/, but is '", file.name, "'");
  }
}

std::string ModelOrigin::ReadMetaGraph() const {
  const SavedModelFile file(files_.front().path, files_.front().Read());
  return std::string(file.MetaGraphBytes(meta_graph_index_));
}

void ModelOrigin::Keep(const std::string& directory, const std::string& name, int depth) {
  if (++entries_seen_ > kMaxEntries) return;
  const std::string path = JoinPath(directory, name);
  if (IsDirectory(path)) {
    if (depth == kMaxDepth) return;
    for (const std::string& each : ListDirectory(path)) {
      Keep(directory, JoinPath(name, each), depth + 1);
    }
    return;
  }
  ModelFile& kept = files_.emplace_back(ModelFile::At(name, path));
  if (kept_open_ == kMaxKeptOpen || !IsRegularFile(path)) return;
  try {
    auto file = std::make_shared<File>(File::OpenToRead(path));
    if (kept_bytes_ + file->Size() <= kMaxKeptBytes) {
      kept.bytes = file->ReadRest();
      kept_bytes_ += std::ssize(*kept.bytes);
    } else {
      kept.modified_nanos = file->ModifiedNanos();
      kept.open = std::move(file);
      ++kept_open_;
    }
  } catch (const Error&) {
    return;  // Loading may not need it. Saving will say what is wrong.
  }
}

void ModelOrigin::WriteOtherKeys(const std::string& saved, const std::string& prefix) {
  const std::lock_guard lock(checkpoint_mutex_);
  const CheckpointReader present(saved);
  BundleWriter writer(prefix);
  for (const std::string_view name : checkpoint_->Names()) {
    if (!present.Find(name)) writer.Add(name, checkpoint_->Read({name}));
  }
  writer.Commit();
}

}  // namespace tenon
