// Writing SavedModel directories. A model that is there already is replaced, and other files stay.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/io/bundle_writer.h"
#include "core/io/saved_model.h"

namespace tenon {

struct Asset {
  std::string source;
  std::string filename;  // Under assets/.
};

void WriteSavedModel(const std::string& directory, std::string_view meta_graph_def,
                     std::span<const TensorToSave> items, std::span<const Asset> assets);

// Writes a loaded model's files as they were, with what its own saver saves now.
void SaveAgain(Session& session, const SavedModel& model, const std::string& directory);

}  // namespace tenon
