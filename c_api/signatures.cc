// Listing a model's tag sets and signatures.

#include "c_api/handles.h"
#include "core/ops/builtin.h"
#include "tenon/gpu.h"

using namespace tenon;
using namespace tenon::c_api;

struct TN_TagSets {
  std::vector<TN_Strings> items;
};

namespace {

std::vector<TN_TensorInfo> Describe(std::span<const SignatureTensor> tensors) {
  std::vector<TN_TensorInfo> infos;
  for (const SignatureTensor& tensor : tensors) {
    infos.push_back({tensor.name.c_str(), tensor.tensor_name.c_str(), Wrap(tensor.output),
                     Wrap(tensor.dtype), tensor.shape.rank(), tensor.shape.begin()});
  }
  return infos;
}

}  // namespace

TN_Signature::TN_Signature(const Signature& signature, std::shared_ptr<const Graph> graph)
    : impl(signature, std::move(graph)),
      inputs(Describe(impl.inputs())),
      outputs(Describe(impl.outputs())) {}

TN_Signatures::TN_Signatures(SavedModel model, std::shared_ptr<const Graph> graph)
    : graph(std::move(graph)), model(std::move(model)) {
  for (const Signature& signature : this->model.signatures) {
    items.push_back(std::make_unique<TN_Signature>(signature, this->graph));
  }
}

TN_TagSets* TN_ReadTagSets(const char* directory, TF_Status* status) {
  return Guard(status, [&] {
    auto sets = std::make_unique<TN_TagSets>();
    for (std::vector<std::string>& tags : SavedModelTagSets(NotNull(directory, "the directory"))) {
      sets->items.push_back({std::move(tags)});
    }
    return sets.release();
  });
}

void TN_DeleteTagSets(TN_TagSets* sets) { delete sets; }

int TN_TagSetsCount(const TN_TagSets* sets) { return static_cast<int>(sets->items.size()); }

const TN_Strings* TN_TagSetsAt(const TN_TagSets* sets, int index) {
  return ItemAt(sets->items, index);
}

const TN_Signatures* TN_SessionSignatures(const TF_Session* session) {
  return &session->signatures;
}

TN_Signatures* TN_ReadSignatures(const char* directory, const char* const* tags, int num_tags,
                                 TF_Status* status) {
  return Guard(status, [&] {
    const auto graph = std::make_shared<Graph>(BuiltinOps());
    SavedModel model = ImportSavedModel(NotNull(directory, "the directory"),
                                        ToStrings(tags, num_tags, "tags"), *graph);
    return new TN_Signatures(std::move(model), graph);
  });
}

TN_Signatures* TN_InferSignatures(TF_Graph* graph, const char* const* output_names, int num_outputs,
                                  TF_Status* status) {
  return Guard(status, [&] {
    SavedModel model;
    model.signatures = {InferSignature(*NotNull(graph, "the graph")->impl,
                                       ToStrings(output_names, num_outputs, "output names"))};
    return new TN_Signatures(std::move(model), graph->impl);
  });
}

void TN_DeleteSignatures(TN_Signatures* signatures) { delete signatures; }

int TN_SignaturesCount(const TN_Signatures* signatures) {
  return static_cast<int>(signatures->items.size());
}

const TN_Signature* TN_SignaturesAt(const TN_Signatures* signatures, int index) {
  const auto* item = ItemAt(signatures->items, index);
  return item != nullptr ? item->get() : nullptr;
}

const TN_Signature* TN_SignaturesFind(const TN_Signatures* signatures, const char* key,
                                      TF_Status* status) {
  return Guard(status, [&] {
    const SavedModel& model = NotNull(signatures, "the list of signatures")->model;
    return signatures
        ->items[&model.FindSignature(NotNull(key, "the key")) - model.signatures.data()]
        .get();
  });
}

const char* TN_SignatureKey(const TN_Signature* signature) { return signature->impl.key().c_str(); }

const char* TN_SignatureMethodName(const TN_Signature* signature) {
  return signature->impl.method_name().c_str();
}

int TN_SignatureNumInputs(const TN_Signature* signature) {
  return static_cast<int>(signature->inputs.size());
}

const TN_TensorInfo* TN_SignatureInput(const TN_Signature* signature, int index) {
  return ItemAt(signature->inputs, index);
}

int TN_SignatureNumOutputs(const TN_Signature* signature) {
  return static_cast<int>(signature->outputs.size());
}

const TN_TensorInfo* TN_SignatureOutput(const TN_Signature* signature, int index) {
  return ItemAt(signature->outputs, index);
}

TN_Strings* TN_SignatureUnsupportedOps(const TN_Signature* signature, TF_Status* status) {
  return Guard(status, [&] {
    return new TN_Strings{NotNull(signature, "the signature")->impl.UnsupportedOps()};
  });
}

TN_Strings* TN_SignatureGpuFallbackOps(const TN_Signature* signature, TF_Status* status) {
  return Guard(status, [&] {
    return new TN_Strings{NotNull(signature, "the signature")->impl.GpuFallbackOps()};
  });
}

TN_Strings* TN_SignaturesUnsupportedLoadOps(const TN_Signatures* signatures, TF_Status* status) {
  return Guard(status, [&] {
    const SavedModel& model = NotNull(signatures, "the list of signatures")->model;
    return new TN_Strings{UnsupportedOps(*signatures->graph, {.targets = model.setup_targets})};
  });
}
