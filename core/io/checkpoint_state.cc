#include "core/io/checkpoint_state.h"

#include <algorithm>
#include <filesystem>

#include "core/base/file_kind.h"
#include "core/io/bundle_writer.h"
#include "core/io/checkpoint_reader.h"
#include "core/io/checkpoint_v1.h"
#include "core/io/durable.h"
#include "google/protobuf/stubs/logging.h"
#include "google/protobuf/text_format.h"
#include "proto/checkpoint.pb.h"

namespace tenon {
namespace {

namespace pb = google::protobuf;

constexpr double kSecondsPerHour = 3600;

bool IsAbsolute(const std::string& path) { return path.starts_with('/'); }

std::filesystem::path Normal(const std::string& path) {
  return std::filesystem::path(IsAbsolute(path) ? path : JoinPath(RealPath("."), path))
      .lexically_normal();
}

// One checkpoint can be listed under two spellings, and pruning one must not remove the other.
bool IsSameCheckpoint(const std::string& a, const std::string& b) {
  return a == b ||
         (BaseNameOf(a) == BaseNameOf(b) && IsSameFile(BundleIndexPath(a), BundleIndexPath(b)));
}

}  // namespace

std::optional<CheckpointState> ReadCheckpointState(const std::string& directory,
                                                   const std::string& filename) {
  const std::string path = JoinPath(directory, filename);
  if (!PathExists(path) || IsDirectory(path)) return std::nullopt;
  std::string text = ReadWholeFile(path);
  // TensorFlow takes a file that does not parse for none, and training then starts afresh.
  if (const std::string_view kind = ForeignKindOf(text); !kind.empty()) {
    Fail(Code::kInvalidArgument, "'", path, "' is ", kind);
  }
  try {
    text = std::string(WithoutByteOrderMark(text, Code::kInvalidArgument));
  } catch (Error& error) {
    error.AddContext(StrCat("'", path, "'"));
    throw;
  }
  proto::CheckpointState message;
  const pb::LogSilencer silence;
  if (!pb::TextFormat::MergeFromString(text, &message)) return std::nullopt;
  Require(!message.model_checkpoint_path().empty(), "'", path, "' names no checkpoint");

  const auto resolve = [&](const std::string& stored) {
    return IsAbsolute(stored) ? stored : JoinPath(directory, stored);
  };
  CheckpointState state;
  state.latest = resolve(message.model_checkpoint_path());
  for (const std::string& stored : message.all_model_checkpoint_paths()) {
    state.paths.push_back(resolve(stored));
  }
  const auto& times = message.all_model_checkpoint_timestamps();
  if (times.size() == std::ssize(state.paths)) state.timestamps.assign(times.begin(), times.end());
  state.last_preserved = message.last_preserved_timestamp();
  return state;
}

void WriteCheckpointState(const std::string& directory, const std::string& filename,
                          CheckpointState state, bool relative_paths) {
  const std::string path = JoinPath(directory, filename);
  Require(!state.latest.empty(), "the latest checkpoint's path is empty");
  Require(Normal(path) != Normal(state.latest), "the checkpoint '", state.latest,
          "' has the name of the state file");
  if (state.paths.empty() || state.paths.back() != state.latest) {
    state.paths.push_back(state.latest);
  }
  Require(state.timestamps.empty() || state.timestamps.size() == state.paths.size(), "there are ",
          state.paths.size(), " checkpoints, but ", state.timestamps.size(), " timestamps");

  const auto stored = [&](const std::string& each) -> std::string {
    const bool relative = IsAbsolute(each) ? relative_paths : !IsAbsolute(directory);
    return relative ? Normal(each).lexically_relative(Normal(directory)).string() : each;
  };
  proto::CheckpointState message;
  message.set_model_checkpoint_path(stored(state.latest));
  for (const std::string& each : state.paths) message.add_all_model_checkpoint_paths(stored(each));
  for (const double time : state.timestamps) message.add_all_model_checkpoint_timestamps(time);
  message.set_last_preserved_timestamp(state.last_preserved);
  std::string text;
  pb::TextFormat::PrintToString(message, &text);
  ReplaceFile(path, text);
}

std::optional<std::string> LatestCheckpoint(const std::string& directory,
                                            const std::string& filename) {
  const std::optional<CheckpointState> state = ReadCheckpointState(directory, filename);
  if (!state || !CheckpointExists(state->latest)) return std::nullopt;
  return state->latest;
}

void RemoveCheckpoint(const std::string& prefix, const std::string& meta_suffix) {
  if (!meta_suffix.empty()) TryRemove(StrCat(prefix, ".", meta_suffix));
  if (!PathExists(BundleIndexPath(prefix))) std::ranges::for_each(V1Shards(prefix), TryRemove);
  RemoveBundle(prefix);
}

CheckpointState ResumeCheckpointState(const std::string& directory, double now) {
  const std::optional<CheckpointState> stored = ReadCheckpointState(directory);
  if (!stored) return {.last_preserved = now - 1};
  // Clocks can go back.
  CheckpointState state{.latest = stored->latest,
                        .last_preserved = std::min(stored->last_preserved, now)};
  for (size_t i = 0; i < stored->timestamps.size(); ++i) {
    const double time = std::min(stored->timestamps[i], now);
    if (time <= state.last_preserved) continue;
    state.paths.push_back(stored->paths[i]);
    state.timestamps.push_back(time);
  }
  return state;
}

CheckpointState RecordCheckpoint(CheckpointState state, const std::string& prefix, double now,
                                 const Retention& retention) {
  Require(retention.max_to_keep >= 0, "max_to_keep is negative: ", retention.max_to_keep);
  state.timestamps.resize(state.paths.size(), now);
  const auto forget = [&](ptrdiff_t i) {
    state.paths.erase(state.paths.begin() + i);
    state.timestamps.erase(state.timestamps.begin() + i);
  };
  for (ptrdiff_t i = std::ssize(state.paths) - 1; i >= 0; --i) {
    if (IsSameCheckpoint(state.paths[i], prefix)) forget(i);
  }
  state.paths.push_back(state.latest = prefix);
  state.timestamps.push_back(now);

  const double span = retention.keep_every_n_hours * kSecondsPerHour;
  std::vector<std::string> expired;
  for (; retention.max_to_keep > 0 && std::ssize(state.paths) > retention.max_to_keep; forget(0)) {
    const double past = state.timestamps[0] - span - state.last_preserved;
    if (span <= 0 || (retention.is_saver ? past <= 0 : past < 0)) {
      expired.push_back(state.paths[0]);
    } else {
      state.last_preserved = retention.is_saver ? state.last_preserved + span : state.timestamps[0];
    }
  }
  WriteCheckpointState(DirectoryOf(prefix), retention.filename,
                       retention.is_saver ? CheckpointState{prefix, state.paths} : state,
                       retention.relative_paths);
  for (const std::string& old : expired) RemoveCheckpoint(old, retention.meta_suffix);
  return state;
}

}  // namespace tenon
