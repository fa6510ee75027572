// Loading a SavedModel by its directory or saved_model.pb. Failures name the file and the cause.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/session/session.h"

namespace tenon {

// One input or output of a signature, as the file declares it. Files can be wrong about names and
// dtypes: the graph has the last word.
struct TensorInfo {
  enum class Encoding : uint8_t { kDense, kSparse, kComposite };

  std::string key;
  Encoding encoding = Encoding::kDense;
  DType dtype = DType::kInvalid;  // Of the values. A reference dtype is given as its base.
  Shape shape = Shape::UnknownRank();
  // Names in the graph. Dense: one. Sparse: indices, values and dense shape. Composite: each
  // component in the file's order (a ragged tensor has its values, then its row splits).
  std::vector<std::string> tensors;
  // A composite's class: "RaggedTensorSpec", "SparseTensorSpec", or the name that the file gives.
  std::string type_name;
};

struct Signature {
  std::string key;
  std::string method_name;
  std::vector<TensorInfo> inputs;  // In order of key, as are the outputs.
  std::vector<TensorInfo> outputs;
};

class Confinement;
class ModelOrigin;
struct ModelRestorer;

struct SavedModel {
  // Throws NOT_FOUND, listing the keys that there are.
  const Signature& FindSignature(std::string_view key) const;

  std::unique_ptr<Session> session;  // Null from ImportSavedModel.
  // What loading runs: restoring, and the init op. Either may be missing.
  std::vector<Node*> setup_targets;
  // In order of key, without the two that only name ops (`__saved_model_init_op` and `_train_op`).
  std::vector<Signature> signatures;
  std::shared_ptr<ModelOrigin> origin;  // What saving it again needs. Null from ImportSavedModel.
  std::shared_ptr<ModelRestorer> restorer;  // Null too if the model has no restore op.
  std::shared_ptr<Confinement> confinement;
};

// The rules for the model in `directory`, which is about to be loaded.
std::shared_ptr<Confinement> Confine(const std::string& directory, const SessionOptions& options);

// Imports the MetaGraph that has exactly `tags` into `graph`, restores its variables and runs its
// init op. If there is no such MetaGraph, throws NOT_FOUND and lists the tag sets. Unless it is
// null, `meta_graph_def` receives the serialised MetaGraphDef.
SavedModel LoadSavedModel(const std::string& path, std::span<const std::string> tags,
                          const SessionOptions& options, const std::shared_ptr<Graph>& graph,
                          std::string* meta_graph_def = nullptr,
                          const RunOptions& run_options = {});

// The same without a session: nothing is restored or run.
SavedModel ImportSavedModel(const std::string& directory, std::span<const std::string> tags,
                            Graph& graph);

// Runs a loaded model's restore op on another checkpoint, while other threads may run the session.
// If that fails, or gives a variable a shape that it cannot have, every variable gets its value
// back. Tables that were restored before the failure stay so.
void RestoreAgain(Session& session, const SavedModel& model, const std::string& prefix);

// The tags of each MetaGraph, in the file's order.
std::vector<std::vector<std::string>> SavedModelTagSets(const std::string& directory);

}  // namespace tenon
