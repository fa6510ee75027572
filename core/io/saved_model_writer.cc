#include "core/io/saved_model_writer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <filesystem>
#include <list>
#include <set>

#include "core/io/durable.h"
#include "core/io/model_origin.h"
#include "core/io/saveable.h"
#include "core/io/twin_variables.h"
#include "core/io/wire_format.h"

namespace tenon {
namespace {

using WriteCheckpoint = FunctionRef<void(const std::string& prefix)>;

// What belongs to a model, and so goes with it.
constexpr std::string_view kModelNames[] = {"saved_model.pb", "saved_model.pbtxt",
                                            "fingerprint.pb", "keras_metadata.pb",
                                            "variables",      "assets"};

// The graph's file, which is the first, gets its name last: until then a new directory holds no
// model. Everything is on the disk before any name changes.
void Fill(const std::string& directory, std::span<const ModelFile> files, WriteCheckpoint write) {
  std::list<PendingFile> pending;
  std::set<std::string> swept;
  for (const ModelFile& file : files) {
    const std::string path = JoinPath(directory, file.name);
    EnsureDirectory(DirectoryOf(path), /*parents=*/true);
    if (swept.insert(DirectoryOf(path)).second) RemoveAbandoned(DirectoryOf(path));
    file.CopyTo(pending.emplace_front(path).file());
    pending.front().file().Sync();
  }
  for (const char* name : {"assets", "variables"}) {
    EnsureDirectory(JoinPath(directory, name), /*parents=*/false);
  }
  write(JoinPath(directory, "variables/variables"));
  for (size_t i = files.size(); i-- > 0; pending.pop_front()) {
    const std::string path = JoinPath(directory, files[i].name);
    pending.front().MoveTo(path);
    SyncDirectory(DirectoryOf(path));
  }
}

// Gives `to` the same files as `from`, unless it has its own.
void CarryOver(const std::string& from, const std::string& to) {
  struct stat status = {};
  if (lstat(from.c_str(), &status) != 0) return;
  if (S_ISDIR(status.st_mode)) {
    CreateDirectory(to);
    for (const std::string& name : ListDirectory(from)) {
      CarryOver(JoinPath(from, name), JoinPath(to, name));
    }
  } else if (S_ISLNK(status.st_mode)) {
    if (!PathExists(to)) CopySymbolicLink(from, to);
  } else if (!PathExists(to) && !LinkFile(from, to) && S_ISREG(status.st_mode)) {
    CopyFile(File::OpenToRead(from), to);
  }
}

// A mount point cannot be swapped, and swapping the working directory would strand the process.
bool CanSwap(const std::string& directory) {
  const std::string real = RealPath(directory);
  struct statx status = {};
  const bool is_mount = statx(AT_FDCWD, real.c_str(), 0, 0, &status) == 0 &&
                        (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
  std::error_code ignored;
  const std::string working = std::filesystem::current_path(ignored).string() + "/";
  return !is_mount && access(DirectoryOf(real).c_str(), W_OK) == 0 &&
         !working.starts_with(real + "/");
}

void WriteModel(const std::string& directory, std::span<const ModelFile> files,
                WriteCheckpoint write) try {
  const bool has_model = PathExists(JoinPath(directory, "saved_model.pb")) ||
                         PathExists(JoinPath(directory, "saved_model.pbtxt"));
  if (IsDirectory(directory) && (!has_model || !CanSwap(directory))) {
    Fill(directory, files, write);
    for (const char* stale : {"saved_model.pb", "saved_model.pbtxt", "fingerprint.pb"}) {
      if (stale != files[0].name) TryRemove(JoinPath(directory, stale));
    }
    return;
  }
  PendingDirectory pending(directory);
  Fill(pending.path(), files, write);
  for (const std::string& name : ListDirectory(pending.destination())) {
    if (std::ranges::find(kModelNames, name) != std::end(kModelNames)) continue;
    CarryOver(JoinPath(pending.destination(), name), JoinPath(pending.path(), name));
  }
  pending.Commit();
} catch (Error& error) {
  error.AddContext(StrCat("saving a model to '", directory, "'"));
  throw;
}

std::string SavedModelBytes(std::string_view meta_graph_def) {
  constexpr size_t kFraming = 16;
  if (meta_graph_def.size() > INT_MAX - kFraming) {
    Fail(Code::kResourceExhausted, "the MetaGraphDef is over Protobuf's limit of 2 GB");
  }
  std::string bytes = "\x08\x01\x12";  // Schema version 1, and the tag of a MetaGraph.
  AppendVarint(bytes, meta_graph_def.size());
  return bytes.append(meta_graph_def);
}

void RunSaver(Session& session, const proto::SaverDef& saver, const std::string& prefix) {
  Output filename;
  Node* save = nullptr;
  const Node* restore = nullptr;
  {
    const Graph& graph = *session.graph();
    const std::shared_lock lock(graph.mutex());
    filename = graph.FindOutput(saver.filename_tensor_name());
    save = graph.FindOutput(saver.save_tensor_name()).node;
    restore = graph.FindNode(ParseTensorName(saver.restore_op_name()).node);
  }
  if (restore != nullptr) RefreshTwinVariables(session, *restore);
  const Tensor path = Tensor::String(prefix);
  const Tensor* values[] = {&path};
  session.Run({.feeds = {&filename, 1}, .targets = {&save, 1}}, values, {}, {.once = true});
}

}  // namespace

void WriteSavedModel(const std::string& directory, std::string_view meta_graph_def,
                     std::span<const TensorToSave> items, std::span<const Asset> assets) {
  Require(!meta_graph_def.empty(), "the MetaGraphDef is empty");
  try {
    ForEachField(meta_graph_def, [](const WireField&) {});
  } catch (const Error& error) {
    Fail(Code::kInvalidArgument, "the MetaGraphDef does not parse: ", error.what());
  }
  std::vector<ModelFile> files;
  files.push_back(ModelFile::Of("saved_model.pb", SavedModelBytes(meta_graph_def)));
  std::set<std::string> names;
  for (const Asset& asset : assets) {
    const std::string enclosed = StrCat("/", asset.filename, "/");
    Require(enclosed.find("//") == std::string::npos && enclosed.find("/../") == std::string::npos,
            "an asset's name must be a path within assets/, but is '", asset.filename, "'");
    Require(names.insert(asset.filename).second, "two assets are named '", asset.filename, "'");
    files.push_back(ModelFile::At(JoinPath("assets", asset.filename), asset.source));
  }
  WriteModel(ModelDirectory(directory), files, [&](const std::string& prefix) {
    SaveCheckpoint(prefix, items, {.kind = SaveOptions::Kind::kExport});
  });
}

void SaveAgain(Session& session, const SavedModel& model, const std::string& directory) {
  if (model.origin == nullptr) {
    Fail(Code::kFailedPrecondition,
         "only a session that was loaded from a SavedModel can be saved");
  }
  ModelOrigin& origin = *model.origin;
  origin.RequireSavable();
  WriteModel(ModelDirectory(directory), origin.files(), [&](const std::string& prefix) {
    if (origin.saver().save_tensor_name().empty()) return;
    if (!origin.may_have_other_keys()) return RunSaver(session, origin.saver(), prefix);
    const std::string parts[] = {prefix + "-loaded", prefix + "-others"};
    RunSaver(session, origin.saver(), parts[0]);
    origin.WriteOtherKeys(parts[0], parts[1]);
    MergeBundles(parts, prefix);
  });
}

}  // namespace tenon
