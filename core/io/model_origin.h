// What a loaded model keeps of its files, so that it can be saved after they are gone.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/io/checkpoint_reader.h"
#include "core/io/saved_model_file.h"

namespace tenon {

// A file of a model that is to be written.
struct ModelFile {
  static ModelFile Of(std::string name, std::string bytes);
  // Reads `path` when it is copied.
  static ModelFile At(std::string name, std::string path);

  void CopyTo(File& out) const;
  std::string Read() const;

  std::string name;  // Within the model's directory.
  // The first of these that it has is its source.
  std::optional<std::string> bytes = {};
  std::shared_ptr<const File> open = {};
  std::string path = {};
  int64_t modified_nanos = 0;  // Of the open file, when the model was loaded.
};

class ModelOrigin {
 public:
  ModelOrigin(const std::string& directory, const SavedModelFile& file, size_t index,
              const proto::SaverDef& saver, std::span<const proto::AssetFileDef> assets);

  // saved_model.pb or saved_model.pbtxt first, and then assets and the like.
  const std::vector<ModelFile>& files() const { return files_; }
  // Throws unless they are all there, and their names keep within a directory.
  void RequireSavable() const;
  size_t meta_graph_index() const { return meta_graph_index_; }
  // The loaded MetaGraphDef, serialised.
  std::string ReadMetaGraph() const;
  const proto::SaverDef& saver() const { return saver_; }

  // Several MetaGraphs share one checkpoint, so it may have keys that the loaded one does not save.
  bool may_have_other_keys() const { return checkpoint_ != nullptr; }
  // Writes the keys that the bundle at `saved` lacks as the bundle `prefix`.
  void WriteOtherKeys(const std::string& saved, const std::string& prefix);

 private:
  void Keep(const std::string& directory, const std::string& name, int depth);

  std::vector<ModelFile> files_;
  int64_t kept_bytes_ = 0;
  int kept_open_ = 0;
  int entries_seen_ = 0;
  size_t meta_graph_index_;
  proto::SaverDef saver_;
  std::mutex checkpoint_mutex_;
  std::unique_ptr<CheckpointReader> checkpoint_;
};

}  // namespace tenon
