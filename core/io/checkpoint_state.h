// The `checkpoint` file, which lists a directory's checkpoints, and which of them to keep.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tenon {

inline constexpr const char* kStateFilename = "checkpoint";

// Times are Unix seconds.
struct CheckpointState {
  std::string latest;
  std::vector<std::string> paths;  // Oldest first.
  std::vector<double> timestamps;  // One for each path, or none.
  double last_preserved = 0;       // When the last one that is kept for good was saved.
};

// Relative paths come back joined to `directory`. Nothing if the file is missing or does not parse.
std::optional<CheckpointState> ReadCheckpointState(const std::string& directory,
                                                   const std::string& filename = kStateFilename);
void WriteCheckpointState(const std::string& directory, const std::string& filename,
                          CheckpointState state, bool relative_paths);
// Nothing unless the checkpoint that the file names is there.
std::optional<std::string> LatestCheckpoint(const std::string& directory,
                                            const std::string& filename = kStateFilename);
// Removes what it can, of either format. An empty suffix means that there is no MetaGraph.
void RemoveCheckpoint(const std::string& prefix, const std::string& meta_suffix);

struct Retention {
  int max_to_keep = 0;  // 0 keeps all.
  double keep_every_n_hours = 0;
  std::string filename = kStateFilename;
  std::string meta_suffix = {};
  bool relative_paths = true;
  // As a Saver does: the file has no times, and the spans of hours have fixed ends.
  bool is_saver = false;
};

// Those of the directory's checkpoints that may still be pruned, each with a time.
CheckpointState ResumeCheckpointState(const std::string& directory, double now);
// Adds `prefix` and writes the file beside it. Only then does it remove older checkpoints.
CheckpointState RecordCheckpoint(CheckpointState state, const std::string& prefix, double now,
                                 const Retention& retention);

}  // namespace tenon
