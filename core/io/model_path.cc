// From the path that a user gives to a SavedModel's graph file, or to the reason why there is none.

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <functional>

#include "core/base/file.h"
#include "core/base/file_kind.h"
#include "core/io/checkpoint_state.h"
#include "core/io/saved_model_file.h"

namespace tenon {
namespace {

constexpr std::string_view kGraphNames[] = {"saved_model.pb", "saved_model.pbtxt"};
// Enough for an archive's own folder, a model's name and its version. The path may be "/".
constexpr int kMaxSearchDepth = 3;
constexpr size_t kMaxSearchedEntries = 2000;
constexpr size_t kMaxNamedModels = 5;

bool IsFile(const std::string& path) { return PathExists(path) && !IsDirectory(path); }

bool IsGraphFile(const std::string& path) {
  return std::ranges::count(kGraphNames, BaseNameOf(path)) > 0 && IsRegularFile(path);
}

// A link of another name stands for the graph file that it leads to.
std::string ThroughLink(const std::string& path) {
  std::error_code ignored;
  if (IsGraphFile(path) || !std::filesystem::is_symlink(path, ignored)) return path;
  const std::string target = std::filesystem::canonical(path, ignored);
  return IsGraphFile(target) ? target : path;
}

// Empty if it has none.
std::string GraphFileIn(const std::string& directory) {
  for (const std::string_view name : kGraphNames) {
    if (std::string path = JoinPath(directory, name); IsFile(path)) return path;
  }
  return "";
}

// Negative unless the folder's name is a number.
double VersionOf(const std::string& path) {
  const std::string name = BaseNameOf(path);
  const bool is_number = name.find_first_not_of("0123456789") == std::string::npos;
  return is_number ? std::strtod(name.c_str(), nullptr) : -1;
}

// Those at the least depth that has any, with the latest version first.
std::vector<std::string> ModelsBelow(const std::string& directory) {
  std::vector<std::string> level = {directory};
  std::vector<std::string> models;
  size_t searched = 0;
  for (int depth = 0; depth < kMaxSearchDepth && models.empty(); ++depth) {
    for (const std::string& parent : std::exchange(level, {})) {
      if (searched > kMaxSearchedEntries) break;
      for (const std::string& name : ListDirectory(parent)) {
        std::string path = JoinPath(parent, name);
        ++searched;
        if (name.starts_with('.') || !IsDirectory(path)) continue;
        (GraphFileIn(path).empty() ? level : models).push_back(std::move(path));
      }
    }
  }
  std::ranges::stable_sort(models, std::greater(), VersionOf);
  return models;
}

std::string Recommend(const std::vector<std::string>& models) {
  if (models.size() == 1) return StrCat("use '", models[0], "', which holds a model");
  const auto is_sibling = [&](const auto& each) {
    return DirectoryOf(each) == DirectoryOf(models[0]);
  };
  if (VersionOf(models[0]) >= 0 && std::ranges::all_of(models, is_sibling)) {
    return StrCat("use a version's folder, of which the latest is '", models[0], "'");
  }
  std::string text = "use one of the folders that hold a model:";
  for (size_t i = 0; i < std::min(models.size(), kMaxNamedModels); ++i) {
    text += StrCat(i > 0 ? ", '" : " '", models[i], "'");
  }
  return models.size() > kMaxNamedModels ? text + ", ..." : text;
}

bool StartsAsSavedModel(const File& file) {
  std::string head(std::min<int64_t>(file.Size(), kSavedModelStart.size()), '\0');
  file.ReadAt(0, head.size(), head.data());
  return head == kSavedModelStart;
}

// Empty if it is of no kind that is mistaken for a model.
std::string DescribeFile(const std::string& path) try {
  if (!IsRegularFile(path)) return "";
  const File file = File::OpenToRead(path);
  if (const std::string_view kind = ForeignKindOf(file); !kind.empty()) {
    return StrCat("'", path, "' is ", kind);
  }
  if (StartsAsSavedModel(file)) {
    return StrCat("'", path, "' is a SavedModel's graph; rename it to saved_model.pb");
  }
  if (path.ends_with(".pb") && !path.ends_with("fingerprint.pb") &&
      !path.ends_with("keras_metadata.pb")) {
    return StrCat("'", path, "' may be a frozen graph, which is imported as a GraphDef");
  }
  return "";
} catch (const Error&) {
  return "";
}

bool IsDanglingLink(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_symlink(path, ignored) && !PathExists(path);
}

std::string Dangling(const std::string& path) {
  return StrCat("'", path, "' is a symbolic link to something that is missing");
}

// For a path that lies within a model, such as its variables/ or a file there.
std::string RecommendEnclosing(std::string path) {
  for (int up = 0; up < 2 && !path.empty(); ++up) {
    path = DirectoryOf(path);
    if (!GraphFileIn(path).empty()) return Recommend({path.empty() ? "." : path});
  }
  return "";
}

// Empty unless the folder has a `checkpoint` file that leads nowhere.
std::string DescribeStateFile(const std::string& directory) try {
  const std::string path = JoinPath(directory, "checkpoint");
  if (!IsRegularFile(path) || LatestCheckpoint(directory)) return "";
  const std::optional<CheckpointState> state = ReadCheckpointState(directory);
  return state ? StrCat("; '", path, "' names the prefix '", state->latest, "', which is missing")
               : StrCat("; '", path, "' does not parse");
} catch (const Error& error) {
  return StrCat("; ", error.what());
}

std::string AdviseOnDirectory(const std::string& directory) {
  for (const std::string_view name : kGraphNames) {
    if (const std::string path = JoinPath(directory, name); IsDanglingLink(path)) {
      return Dangling(path);
    }
  }
  if (const auto models = ModelsBelow(directory); !models.empty()) return Recommend(models);
  if (std::string advice = RecommendEnclosing(directory); !advice.empty()) return advice;
  std::vector<std::string> names = ListDirectory(directory);
  names.resize(std::min(names.size(), kMaxSearchedEntries));
  for (const std::string& name : names) {
    if (std::string kind = DescribeFile(JoinPath(directory, name)); !kind.empty()) return kind;
  }
  const bool has_checkpoint =
      std::ranges::any_of(names, [](const std::string& name) { return name.ends_with(".index"); });
  if (!has_checkpoint) return "";
  return "it holds a checkpoint, which has weights but no graph" + DescribeStateFile(directory);
}

std::string AdviseOnMissing(const std::string& path) {
  if (IsDanglingLink(path)) return Dangling(path);
  if (PathExists(path + ".index")) return "that is a checkpoint, which has weights but no graph";
  for (const char* ending : {".zip", ".tar", ".tar.gz", ".tgz", ".keras", ".h5"}) {
    if (std::string kind = DescribeFile(path + ending); !kind.empty()) return kind;
  }
  return "";
}

std::string Cause(std::string path) {
  if (FindMounted(path).source != nullptr) return "the directory has neither";
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  const auto join = [](const char* cause, const std::string& advice) {
    return StrCat(cause, advice.empty() ? "" : "; ", advice);
  };
  if (access(JoinPath(path, ".").c_str(), F_OK) != 0 && errno == EACCES) {
    return "permission is denied";
  }
  if (IsDirectory(path)) return join("the directory has neither", AdviseOnDirectory(path));
  if (!PathExists(path)) return join("there is no such directory", AdviseOnMissing(path));
  if (std::string kind = DescribeFile(path); !kind.empty()) return kind;
  return join("that is a file, not the model's directory",
              path.ends_with(".pbtxt") ? "a frozen graph as text must first be written as binary"
                                       : RecommendEnclosing(path));
}

}  // namespace

std::string ModelDirectory(const std::string& path) {
  const std::string file = ThroughLink(path);
  if (!IsGraphFile(file)) return path;
  const std::string directory = DirectoryOf(file);
  return directory.empty() ? "." : directory;
}

std::string FindGraphFile(const std::string& path) {
  if (std::string file = ThroughLink(path); IsGraphFile(file)) return file;
  if (std::string found = GraphFileIn(path); !found.empty()) return found;
  Fail(Code::kNotFound, "cannot find saved_model.pb or saved_model.pbtxt in '", path,
       "': ", Cause(path));
}

std::string CheckpointPrefixOf(const std::string& path) {
  const std::string directory = ModelDirectory(path);
  const bool is_model =
      IsDirectory(directory) && !PathExists(path + ".index") && !GraphFileIn(directory).empty();
  return is_model ? JoinPath(directory, "variables/variables") : path;
}

bool HasWeightsWithoutIndex(const std::string& directory) {
  const std::string folder = JoinPath(directory, "variables");
  if (PathExists(JoinPath(folder, "variables.index"))) return false;
  return PathExists(JoinPath(folder, "variables.data-00000-of-00001")) ||
         std::ranges::any_of(ListDirectory(folder), [](const std::string& name) {
           return name.starts_with("variables.data-");
         });
}

}  // namespace tenon
