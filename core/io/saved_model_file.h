#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "proto/saved_model.pb.h"

namespace tenon {

inline constexpr int kObjectGraphField = 7;  // Of a MetaGraphDef.

// A model's path is that of its directory, or of the saved_model.pb or saved_model.pbtxt in it.
std::string ModelDirectory(const std::string& path);
// Throws NOT_FOUND, saying what is there instead and what to do.
std::string FindGraphFile(const std::string& path);
// That of a model's variables. Any other path is taken to be a prefix already.
std::string CheckpointPrefixOf(const std::string& path);
bool HasWeightsWithoutIndex(const std::string& directory);

// How exporters begin a binary file: schema version 1, and a MetaGraph's tag.
inline constexpr std::string_view kSavedModelStart = "\x08\x01\x12";

// A directory's saved_model.pb or saved_model.pbtxt, split into its MetaGraphs but not parsed.
class SavedModelFile {
 public:
  explicit SavedModelFile(const std::string& directory);
  SavedModelFile(std::string path, std::string bytes);
  SavedModelFile(const SavedModelFile&) = delete;
  SavedModelFile& operator=(const SavedModelFile&) = delete;

  const std::string& path() const { return path_; }
  const std::vector<std::vector<std::string>>& tag_sets() const { return tag_sets_; }
  std::string_view MetaGraphBytes(size_t index) const { return meta_graphs_[index]; }
  // Leaves out the object graph, which can be a third of the file.
  void ParseMetaGraph(size_t index, proto::MetaGraphDef& meta_graph) const;

 private:
  void Split();

  std::string path_;
  std::string bytes_;
  std::vector<std::string_view> meta_graphs_;
  std::vector<std::vector<std::string>> tag_sets_;
};

}  // namespace tenon
