#include "bindings/cli/model.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace tenon::cli {
namespace {

using Tags = std::vector<std::string>;

bool IsFrozenGraph(const std::filesystem::path& path) {
  std::error_code ignored;
  if (ExtensionOf(path) != ".pb" && ExtensionOf(path) != ".graphdef") return false;
  if (path.filename() == "saved_model.pb" || std::filesystem::is_directory(path, ignored)) {
    return false;
  }
  // A SavedModel's graph under another name begins with a number's tag, as no GraphDef does.
  return !std::filesystem::is_regular_file(path, ignored) || std::ifstream(path).peek() != 0x08;
}

// Imports the file into `graph`, confined to its folder as a SavedModel would be.
Owned<TN_Signatures> ImportFrozenGraph(const Options& options, TF_Graph* graph,
                                       const TF_SessionOptions* session_options = nullptr) {
  if (options.tags) Fail(options.model, " is a frozen graph, which has no tags");
  const std::string bytes = ReadFile(options.model);
  const TF_Buffer buffer = {bytes.data(), bytes.size(), nullptr};
  const Status status;
  const std::filesystem::path folder = std::filesystem::path(options.model).parent_path();
  const Owned<TN_Confinement> confinement(
      status.Check(TN_NewConfinement(folder.c_str(), session_options, status)));
  TN_ConfinementFinishLoading(confinement.get());
  const Owned<TF_ImportGraphDefOptions> import_options(TF_NewImportGraphDefOptions());
  TN_ImportGraphDefOptionsSetConfinement(import_options.get(), confinement.get());
  TF_GraphImportGraphDef(graph, &buffer, import_options.get(), status);
  WithContext(options.model, [&] { status.Check(); });
  size_t first = 0;
  if (TF_GraphNextOperation(graph, &first) == nullptr) Fail(options.model, " holds no nodes");
  const std::vector<const char*> outputs = Pointers(options.outputs);
  return Owned<TN_Signatures>(
      status.Check(TN_InferSignatures(graph, outputs.data(), outputs.size(), status)));
}

std::vector<Tags> TagSets(const Options& options) {
  if (options.tags) return {Split(*options.tags, ',')};
  const Status status;
  const Owned<TN_TagSets> sets(status.Check(TN_ReadTagSets(options.model.c_str(), status)));
  std::vector<Tags> all;
  for (int i = 0; i < TN_TagSetsCount(sets.get()); ++i)
    all.push_back(ToVector(TN_TagSetsAt(sets.get(), i)));
  return all;
}

// The default tags are "serve", or else those of the only MetaGraph.
Owned<TF_Session> LoadSavedModel(const Options& options, const TF_SessionOptions* session_options) {
  const Status status;
  const auto load = [&](const Tags& tags) {
    const Owned<TF_Graph> graph(TF_NewGraph());
    return Owned<TF_Session>(TF_LoadSessionFromSavedModel(
        session_options, nullptr, options.model.c_str(), Pointers(tags).data(), tags.size(),
        graph.get(), nullptr, status));
  };
  const Tags tags = Split(options.tags.value_or("serve"), ',');
  Owned<TF_Session> session = load(tags);
  if (TF_GetCode(status) == TF_NOT_FOUND) {
    const std::vector<Tags> sets = TagSets(options);
    if (sets.size() == 1 && sets[0] != tags) session = load(sets[0]);
  }
  status.Check();
  return session;
}

// The default is "serving_default", or else the only one.
const TN_Signature* PickSignature(const TN_Signatures* signatures, const Options& options) {
  if (!options.signature && TN_SignaturesCount(signatures) == 1)
    return TN_SignaturesAt(signatures, 0);
  const Status status;
  const std::string key = options.signature.value_or("serving_default");
  return status.Check(TN_SignaturesFind(signatures, key.c_str(), status));
}

}  // namespace

std::vector<const TN_TensorInfo*> InputsOf(const TN_Signature* signature) {
  std::vector<const TN_TensorInfo*> infos;
  while (const TN_TensorInfo* info = TN_SignatureInput(signature, infos.size()))
    infos.push_back(info);
  return infos;
}

std::vector<const TN_TensorInfo*> OutputsOf(const TN_Signature* signature) {
  std::vector<const TN_TensorInfo*> infos;
  while (const TN_TensorInfo* info = TN_SignatureOutput(signature, infos.size()))
    infos.push_back(info);
  return infos;
}

std::vector<MetaGraph> Inspect(const Options& options) {
  const Status status;
  std::vector<MetaGraph> graphs;
  if (IsFrozenGraph(options.model)) {
    graphs.push_back(
        {std::nullopt, ImportFrozenGraph(options, Owned<TF_Graph>(TF_NewGraph()).get())});
  } else {
    for (const Tags& tags : TagSets(options)) {
      TN_Signatures* read =
          TN_ReadSignatures(options.model.c_str(), Pointers(tags).data(), tags.size(), status);
      graphs.push_back({tags, Owned<TN_Signatures>(status.Check(read))});
    }
  }
  for (MetaGraph& graph : graphs) {
    for (int i = 0; i < TN_SignaturesCount(graph.owner.get()); ++i) {
      const TN_Signature* signature = TN_SignaturesAt(graph.owner.get(), i);
      if (!options.signature || options.signature == TN_SignatureKey(signature)) {
        graph.signatures.push_back(signature);
      }
    }
  }
  if (options.signature && !graphs.empty()) {
    const auto lacks_it = [](const MetaGraph& graph) { return graph.signatures.empty(); };
    if (std::ranges::all_of(graphs, lacks_it))
      PickSignature(graphs[0].owner.get(), options);  // Throws.
    std::erase_if(graphs, lacks_it);
  }
  return graphs;
}

Model::Model(const Options& options) : output_names_(options.outputs) {
  const Owned<TF_SessionOptions> session_options(TF_NewSessionOptions());
  TN_SessionOptionsSetThreads(session_options.get(), options.threads);
  TN_SessionOptionsSetOptimize(session_options.get(), !options.unoptimized);
  TN_SessionOptionsSetMemoryLimit(session_options.get(), int64_t{options.memory_limit_mb} << 20);
  TN_SessionOptionsSetTrustModel(session_options.get(), options.trusts_model);
  for (const std::string& path : options.allowed_paths) {
    TN_SessionOptionsAllowPath(session_options.get(), path.c_str());
  }
  if (IsFrozenGraph(options.model)) {
    const Owned<TF_Graph> graph(TF_NewGraph());
    inferred_ = ImportFrozenGraph(options, graph.get(), session_options.get());
    session_.reset(status_.Check(TF_NewSession(graph.get(), session_options.get(), status_)));
    output_names_.clear();  // They are the signature's now.
  } else {
    session_ = LoadSavedModel(options, session_options.get());
  }
  signature_ =
      PickSignature(inferred_ ? inferred_.get() : TN_SessionSignatures(session_.get()), options);
  if (output_names_.empty()) {
    for (const TN_TensorInfo* output : OutputsOf(signature_))
      output_names_.emplace_back(output->name);
  }
  output_name_pointers_ = Pointers(output_names_);
  output_values_.resize(output_names_.size());
}

const TN_TensorInfo& Model::FindInput(const std::string& name) const {
  std::vector<std::string> names;
  for (const TN_TensorInfo* input : InputsOf(signature_)) {
    if (input->name == name) return *input;
    names.push_back(Concat("'", input->name, "'"));
  }
  Fail("signature '", TN_SignatureKey(signature_), "' has no input '", name, "'; its inputs are ",
       names.empty() ? "none" : Join(names, ", "));
}

void Model::SetInputs(const NamedTensors& inputs) {
  input_name_pointers_ = Pointers({});
  input_values_.clear();
  for (const auto& [name, tensor] : inputs) {
    input_name_pointers_.push_back(name.c_str());
    input_values_.push_back(tensor.get());
  }
}

bool Model::CanCompute(const std::string& output) {
  const char* name = output.c_str();
  TF_Tensor* value = nullptr;
  TN_SessionRunSignature(session_.get(), nullptr, signature_, input_name_pointers_.data(),
                         input_values_.data(), input_values_.size(), &name, &value, 1, status_);
  return Owned<TF_Tensor>(value) != nullptr;
}

std::vector<Owned<TF_Tensor>>& Model::Run(const TN_RunOptions* options) {
  results_.clear();
  TN_SessionRunSignature(session_.get(), options, signature_, input_name_pointers_.data(),
                         input_values_.data(), input_values_.size(), output_name_pointers_.data(),
                         output_values_.data(), output_values_.size(), status_);
  status_.Check();
  for (TF_Tensor* value : output_values_) results_.emplace_back(value);
  return results_;
}

}  // namespace tenon::cli
