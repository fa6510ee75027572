#include "core/io/saved_model.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "core/base/file.h"
#include "core/base/fork.h"
#include "core/base/memory_budget.h"
#include "core/graph/confinement.h"
#include "core/graph/import.h"
#include "core/graph/limits.h"
#include "core/graph/proto_convert.h"
#include "core/graph/variable.h"
#include "core/io/bundle_format.h"
#include "core/io/model_origin.h"
#include "core/io/saved_model_file.h"
#include "core/io/twin_variables.h"

namespace tenon {

struct ModelRestorer {
  Node* op = nullptr;
  std::vector<Output> feeds;  // The assets, and then the checkpoint's prefix.
  std::vector<Tensor> asset_paths;
  bool has_twins = false;
  std::mutex turn;
};

namespace {

constexpr std::string_view kInitSignature = "__saved_model_init_op";
constexpr std::string_view kTrainSignature = "__saved_model_train_op";

// What loading does once the graph is imported.
struct Setup {
  Node* restore = nullptr;
  Output checkpoint_prefix;
  Node* init = nullptr;
  // The constants that hold the author's paths to assets, and the real paths to feed them.
  std::vector<Output> assets;
  std::vector<Tensor> asset_paths;
};

std::string Listed(std::span<const std::string> words) {
  std::string text;
  for (const std::string& word : words) text += StrCat(text.empty() ? "" : ", ", word);
  return text;
}

size_t FindMetaGraph(const SavedModelFile& file, std::span<const std::string> tags) {
  const std::set<std::string> wanted(tags.begin(), tags.end());
  std::vector<std::string> choices;
  for (const std::vector<std::string>& each : file.tag_sets()) {
    if (wanted == std::set<std::string>(each.begin(), each.end())) return choices.size();
    choices.push_back(StrCat("{", Listed(each), "}"));
  }
  Fail(Code::kNotFound, "'", file.path(), "' has no MetaGraph with the tags {", Listed(tags),
       "}; it has ", Listed(choices));
}

void AppendTensorNames(const proto::TensorInfo& message, std::vector<std::string>& names) {
  if (message.has_coo_sparse()) {
    const auto& sparse = message.coo_sparse();
    names.insert(names.end(), {sparse.indices_tensor_name(), sparse.values_tensor_name(),
                               sparse.dense_shape_tensor_name()});
  } else if (message.has_composite_tensor()) {
    for (const auto& each : message.composite_tensor().components()) AppendTensorNames(each, names);
  } else {
    names.push_back(message.name());
  }
}

std::string TypeName(const proto::TypeSpecProto& spec) {
  if (spec.type_spec_class() == proto::TypeSpecProto::RAGGED_TENSOR_SPEC) return "RaggedTensorSpec";
  if (spec.type_spec_class() == proto::TypeSpecProto::SPARSE_TENSOR_SPEC) return "SparseTensorSpec";
  return spec.type_spec_class_name();
}

std::vector<TensorInfo> ReadTensorInfos(
    const google::protobuf::RepeatedPtrField<proto::SignatureDef::Entry>& entries) {
  std::vector<TensorInfo> infos;
  for (const auto& entry : entries) {
    const proto::TensorInfo& message = entry.value();
    TensorInfo& info = infos.emplace_back();
    info.key = entry.key();
    info.dtype = DTypeFromNumber(message.dtype());
    if (message.has_tensor_shape()) info.shape = FromProto(message.tensor_shape());
    AppendTensorNames(message, info.tensors);
    if (message.has_coo_sparse()) info.encoding = TensorInfo::Encoding::kSparse;
    if (message.has_composite_tensor()) {
      info.encoding = TensorInfo::Encoding::kComposite;
      info.type_name = TypeName(message.composite_tensor().type_spec());
    }
  }
  std::ranges::sort(infos, {}, &TensorInfo::key);
  return infos;
}

std::vector<Signature> ReadSignatures(const proto::MetaGraphDef& meta_graph) {
  std::vector<Signature> signatures;
  for (const auto& entry : meta_graph.signature_def()) {
    if (entry.key() == kInitSignature || entry.key() == kTrainSignature) continue;
    const proto::SignatureDef& def = entry.value();
    signatures.push_back({entry.key(), def.method_name(), ReadTensorInfos(def.inputs()),
                          ReadTensorInfos(def.outputs())});
  }
  std::ranges::sort(signatures, {}, &Signature::key);
  return signatures;
}

// The value under `key` in a map that is declared as its entries, or null.
template <typename Entry>
const auto* FindValue(const google::protobuf::RepeatedPtrField<Entry>& map, std::string_view key) {
  const auto found = std::ranges::find(map, key, &Entry::key);
  return found == map.end() ? nullptr : &found->value();
}

// Empty if there is none. Three generations of exporters each name it in their own way.
std::string InitOpName(const proto::MetaGraphDef& meta_graph) {
  if (const auto* signature = FindValue(meta_graph.signature_def(), kInitSignature)) {
    const auto* output = FindValue(signature->outputs(), kInitSignature);
    if (output == nullptr) Fail(Code::kFailedPrecondition, kInitSignature, " names no op");
    return output->name();
  }
  for (const char* key : {"saved_model_main_op", "legacy_init_op"}) {
    if (const auto* collection = FindValue(meta_graph.collection_def(), key)) {
      const auto& names = collection->node_list().value();
      if (names.size() == 1) return names[0];
      Fail(Code::kFailedPrecondition, key, " must name one op, but names ", names.size());
    }
  }
  return "";
}

std::vector<proto::AssetFileDef> ReadAssets(const proto::MetaGraphDef& meta_graph) {
  std::vector assets(meta_graph.asset_file_def().begin(), meta_graph.asset_file_def().end());
  const auto* old_list = FindValue(meta_graph.collection_def(), "saved_model_assets");
  if (!assets.empty() || old_list == nullptr) return assets;
  for (const auto& any : old_list->any_list().value()) {
    if (!assets.emplace_back().ParseFromString(any.value())) {
      Fail(Code::kDataLoss, "an entry of saved_model_assets does not parse");
    }
  }
  return assets;
}

// Assets may be read long after loading, when a server has changed its working directory.
std::string LastingPath(const std::string& path) {
  const bool is_relative = !path.starts_with('/') && FindMounted(path).source == nullptr;
  return is_relative ? JoinPath(RealPath("."), path) : path;
}

std::string AssetPath(const std::string& directory, const proto::AssetFileDef& asset) {
  return JoinPath(JoinPath(directory, "assets"), asset.filename());
}

Node* FindOp(const Graph& graph, std::string_view name) {
  Node* node = graph.FindNode(name.substr(0, name.find(':')));
  if (node == nullptr) Fail(Code::kNotFound, "the graph has no node named '", name, "'");
  return node;
}

Setup ReadSetup(const proto::MetaGraphDef& meta_graph, const std::string& directory,
                const Graph& graph) {
  const std::shared_lock lock(graph.mutex());
  Setup setup;
  if (const proto::SaverDef& saver = meta_graph.saver_def(); !saver.restore_op_name().empty()) {
    setup.restore = FindOp(graph, saver.restore_op_name());
    setup.checkpoint_prefix = graph.FindOutput(saver.filename_tensor_name());
  }
  if (const std::string name = InitOpName(meta_graph); !name.empty()) {
    setup.init = FindOp(graph, name);
  }
  std::set<std::pair<int, int>> seen;
  for (const proto::AssetFileDef& asset : ReadAssets(meta_graph)) {
    const Output constant = graph.FindOutput(asset.tensor_info().name());
    if (!seen.emplace(constant.node->id, constant.index).second) continue;
    setup.assets.push_back(constant);
    setup.asset_paths.push_back(Tensor::String(AssetPath(directory, asset)));
  }
  return setup;
}

// Frees the file and its messages before it returns, so that they do not add to the weights.
Setup Import(const std::string& model_path, std::span<const std::string> tags, Graph& graph,
             SavedModel& model, std::string* meta_graph_def, bool keep_origin) {
  const std::string directory = LastingPath(ModelDirectory(model_path));
  google::protobuf::ArenaOptions arena_options;
  arena_options.start_block_size = 32 << 10;
  arena_options.max_block_size = 1 << 20;
  google::protobuf::Arena arena(arena_options);
  auto& meta_graph = *google::protobuf::Arena::CreateMessage<proto::MetaGraphDef>(&arena);
  std::string path;
  {
    const SavedModelFile file(model_path);
    const size_t index = FindMetaGraph(file, tags);
    RequireFewNodesInMetaGraph(file.MetaGraphBytes(index));
    file.ParseMetaGraph(index, meta_graph);
    if (meta_graph_def != nullptr) *meta_graph_def = file.MetaGraphBytes(index);
    path = file.path();
    if (keep_origin) {
      model.origin = std::make_shared<ModelOrigin>(directory, file, index, meta_graph.saver_def(),
                                                   ReadAssets(meta_graph));
    }
  }
  try {
    model.signatures = ReadSignatures(meta_graph);
    if (model.confinement != nullptr) {
      for (const proto::AssetFileDef& asset : ReadAssets(meta_graph)) {
        model.confinement->AddAsset(AssetPath(directory, asset));
      }
    }
    ImportOptions options;
    options.confinement = model.confinement;
    ImportGraphDef(meta_graph.graph_def(), options, graph);
    Setup setup = ReadSetup(meta_graph, directory, graph);
    for (Node* target : {setup.restore, setup.init}) {
      if (target != nullptr) model.setup_targets.push_back(target);
    }
    return setup;
  } catch (Error& error) {
    error.AddContext(StrCat("'", path, "'"));
    throw;
  }
}

void RunOnce(Session& session, Node* target, std::span<const Output> feeds,
             std::span<const Tensor> values, RunOptions options) {
  options.once = true;
  std::vector<const Tensor*> pointers;
  for (const Tensor& value : values) pointers.push_back(&value);
  session.Run({.feeds = feeds, .targets = {&target, 1}}, pointers, {}, options);
}

std::shared_ptr<ModelRestorer> RestorerOf(const Setup& setup) {
  if (setup.restore == nullptr) return nullptr;
  auto restorer = std::make_shared<ModelRestorer>();
  restorer->op = setup.restore;
  restorer->feeds = setup.assets;
  restorer->feeds.push_back(setup.checkpoint_prefix);
  restorer->asset_paths = setup.asset_paths;
  return restorer;
}

void Restore(Session& session, const ModelRestorer& restorer, const std::string& prefix,
             const RunOptions& options) {
  std::vector<Tensor> values = restorer.asset_paths;
  values.push_back(Tensor::String(prefix));
  RunOnce(session, restorer.op, restorer.feeds, values, options);
}

std::vector<Output> VariableNodes(const Graph& graph) {
  const std::shared_lock lock(graph.mutex());
  std::vector<Output> variables;
  for (int id = 0; id < graph.num_nodes(); ++id) {
    const std::string& op = graph.node(id)->op->name;
    if (op == "VarHandleOp" || op == "VariableV2" || op == "Variable") {
      variables.push_back({graph.node(id), 0});
    }
  }
  return variables;
}

// A variable as it was before a restore. The value is shared, not copied.
struct EarlierValue {
  Variable& variable() const { return handle.object<Variable>(); }
  bool was_replaced() const { return variable().version() != before.version; }

  // Exporters' restore ops assign whatever shape is stored.
  void RequireFit() const {
    if (!before.value || !was_replaced()) return;
    const Shape shape = variable().Read().shape();
    Require(
        shape == before.value.shape() || node->op->attrs.GetShape("shape") != before.value.shape(),
        "variable '", node->name, "' has the shape ", before.value.shape().dims(),
        ", but the checkpoint gives it ", shape.dims());
  }

  const Node* node;
  Tensor handle;
  Variable::Watched before;
};

// Whether it makes a handle or a reference, rather than passing one on.
bool HoldsState(const Node& node) {
  const auto is_handle = [](const Port& port) { return port.carried() == DType::kResource; };
  return std::ranges::any_of(node.op->outputs, is_handle) &&
         std::ranges::none_of(node.op->inputs, is_handle);
}

// The variables and tables that `target`, which may be null, depends on.
std::set<const Node*> StateBehind(const Node* target) {
  std::set<const Node*> seen;
  std::set<const Node*> state;
  for (std::vector pending = {target}; !pending.empty();) {
    const Node* node = pending.back();
    pending.pop_back();
    if (node == nullptr || !seen.insert(node).second) continue;
    if (HoldsState(*node)) state.insert(node);
    for (const Output& input : node->inputs) pending.push_back(input.node);
    pending.insert(pending.end(), node->control_inputs.begin(), node->control_inputs.end());
  }
  return state;
}

// Whether the restore op fills something that the init op leaves alone.
bool NeedsCheckpoint(const Graph& graph, const Setup& setup) {
  const std::shared_lock lock(graph.mutex());
  return !std::ranges::includes(StateBehind(setup.init), StateBehind(setup.restore));
}

}  // namespace

const Signature& SavedModel::FindSignature(std::string_view key) const {
  std::vector<std::string> keys;
  for (const Signature& signature : signatures) {
    if (signature.key == key) return signature;
    keys.push_back(StrCat("'", signature.key, "'"));
  }
  Fail(Code::kNotFound, "the model has no signature '", key, "'; it has ",
       keys.empty() ? "none" : Listed(keys));
}

std::shared_ptr<Confinement> Confine(const std::string& directory, const SessionOptions& options) {
  return std::make_shared<Confinement>(
      directory, Confinement::Options{options.allowed_paths, options.trusts_model},
      MemoryBudget::Of(options.memory_limit));
}

SavedModel LoadSavedModel(const std::string& path, std::span<const std::string> tags,
                          const SessionOptions& options, const std::shared_ptr<Graph>& graph,
                          std::string* meta_graph_def, const RunOptions& run_options) {
  SavedModel model;
  const std::string directory = ModelDirectory(path);
  model.confinement = Confine(directory, options);
  const std::shared_ptr<MemoryBudget> budget = model.confinement->budget();
  const MemoryScope memory(budget);
  const Setup setup = Import(path, tags, *graph, model, meta_graph_def, /*keep_origin=*/true);
  model.session = std::make_unique<Session>(graph, options, budget);
  model.restorer = RestorerOf(setup);
  const std::string prefix = JoinPath(directory, "variables/variables");
  const bool has_checkpoint = PathExists(BundleIndexPath(prefix));
  // TensorFlow carries on without the index, and then blames a variable, or answers from empty
  // tables.
  if (setup.restore != nullptr && !has_checkpoint &&
      (HasWeightsWithoutIndex(directory) || NeedsCheckpoint(*graph, setup))) {
    Fail(Code::kNotFound, "the model has variables, but '", BundleIndexPath(prefix),
         "' is missing");
  }
  try {
    if (setup.restore != nullptr && has_checkpoint) {
      Restore(*model.session, *model.restorer, prefix, run_options);
      model.restorer->has_twins = FillTwinVariables(*model.session, *setup.restore);
    }
    if (setup.init != nullptr) {
      RunOnce(*model.session, setup.init, setup.assets, setup.asset_paths, run_options);
    }
  } catch (Error& error) {
    error.AddContext(StrCat("loading '", directory, "'"));
    throw;
  }
  model.confinement->FinishLoading();
  return model;
}

SavedModel ImportSavedModel(const std::string& directory, std::span<const std::string> tags,
                            Graph& graph) {
  SavedModel model;
  const std::shared_ptr<MemoryBudget> budget = MemoryBudget::Of(0);
  const MemoryScope memory(budget);
  Import(directory, tags, graph, model, nullptr, /*keep_origin=*/false);
  return model;
}

void RestoreAgain(Session& session, const SavedModel& model, const std::string& prefix) {
  if (model.restorer == nullptr) {
    Fail(Code::kFailedPrecondition, "the session is not that of a SavedModel with a restore op");
  }
  ModelRestorer& restorer = *model.restorer;
  const ForkShield shield;
  const std::scoped_lock turn(restorer.turn);
  std::vector<EarlierValue> earlier;
  for (const Output& variable : VariableNodes(*session.graph())) {
    const Tensor handle = session.HandleOf(*variable.node);
    earlier.push_back({variable.node, handle, handle.object<Variable>().Watch()});
  }
  try {
    Restore(session, restorer, CheckpointPrefixOf(prefix), {});
    for (const EarlierValue& each : earlier) each.RequireFit();
  } catch (Error& error) {
    for (const EarlierValue& each : earlier) {
      if (each.was_replaced()) each.variable().Assign(each.before.value);
    }
    error.AddContext(StrCat("restoring '", prefix, "'"));
    throw;
  }
  if (restorer.has_twins) FillTwinVariables(session, *restorer.op, /*again=*/true);
}

std::vector<std::vector<std::string>> SavedModelTagSets(const std::string& directory) {
  return SavedModelFile(directory).tag_sets();
}

}  // namespace tenon
