#include "core/graph/import.h"

#include <charconv>
#include <new>

#include "c_api/handles.h"
#include "tensorflow/c/c_api_experimental.h"

using namespace tenon;
using namespace tenon::c_api;

struct TF_ImportGraphDefOptions {
  ImportOptions impl = {.validate = true, .validate_colocation = true};
};

struct TF_ImportGraphDefResults {
  explicit TF_ImportGraphDefResults(const ImportResults& results) {
    for (const Output& output : results.outputs) outputs.push_back(Wrap(output));
    for (Node* node : results.nodes) opers.push_back(Wrap(node));
    for (const std::string& source : results.missing_inputs) AddMissing(source);
    for (const std::string& name : missing_names) missing_name_pointers.push_back(name.c_str());
  }

  // Takes "name:index", or "^name" for a control input, whose index is -1.
  void AddMissing(std::string_view source) {
    int index = -1;
    if (source.starts_with('^')) {
      source.remove_prefix(1);
    } else if (const size_t colon = source.rfind(':'); colon != std::string_view::npos) {
      std::from_chars(source.data() + colon + 1, source.data() + source.size(), index);
      source = source.substr(0, colon);
    }
    missing_names.emplace_back(source);
    missing_indices.push_back(index);
  }

  std::vector<TF_Output> outputs;
  std::vector<TF_Operation*> opers;
  std::vector<std::string> missing_names;
  std::vector<const char*> missing_name_pointers;
  std::vector<int> missing_indices;
};

namespace {

constexpr int kControlIndex = -1;

ImportOptions& ImplOf(TF_ImportGraphDefOptions* options) {
  return NotNull(options, "the options")->impl;
}

// Points the caller at one of the results' arrays, or at none if there are no results.
template <typename T>
void Expose(TF_ImportGraphDefResults* results, std::vector<T> TF_ImportGraphDefResults::* items,
            int* count, T** array) {
  if (count != nullptr)
    *count = results != nullptr ? static_cast<int>((results->*items).size()) : 0;
  if (array != nullptr) *array = results != nullptr ? (results->*items).data() : nullptr;
}

std::string SourceName(const char* name, int index) {
  NotNull(name, "the name");
  return index == kControlIndex ? StrCat("^", name) : StrCat(name, ":", index);
}

ImportResults Import(TF_Graph* graph, const TF_Buffer* graph_def,
                     const TF_ImportGraphDefOptions* options) {
  return ImportSerializedGraphDef(
      BytesOf(graph_def, "the GraphDef"),
      options != nullptr ? options->impl : TF_ImportGraphDefOptions().impl,
      *NotNull(graph, "the graph")->impl);
}

}  // namespace

TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions() {
  return new (std::nothrow) TF_ImportGraphDefOptions;
}

void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options) { delete options; }

void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options, const char* prefix) {
  Guard(nullptr, [&] { ImplOf(options).prefix = NotNull(prefix, "the prefix"); });
}

void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* options,
                                              const char* device) {
  Guard(nullptr, [&] { ImplOf(options).default_device = NotNull(device, "the device"); });
}

void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions* options,
                                              unsigned char uniquify) {
  Guard(nullptr, [&] { ImplOf(options).uniquify_names = uniquify != 0; });
}

void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions* options,
                                               unsigned char uniquify) {
  Guard(nullptr, [&] { ImplOf(options).uniquify_prefix = uniquify != 0; });
}

void TF_ImportGraphDefOptionsSetValidateColocationConstraints(TF_ImportGraphDefOptions* options,
                                                              unsigned char validate) {
  Guard(nullptr, [&] { ImplOf(options).validate_colocation = validate != 0; });
}

void TN_ImportGraphDefOptionsSetConfinement(TF_ImportGraphDefOptions* options,
                                            const TN_Confinement* confinement) {
  Guard(nullptr, [&] {
    ImplOf(options).confinement = confinement != nullptr ? confinement->impl : nullptr;
  });
}

void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions* options,
                                             const char* source_name, int source_index,
                                             TF_Output replacement) {
  Guard(nullptr, [&] {
    ImplOf(options).input_map[SourceName(source_name, source_index)] = Unwrap(replacement);
  });
}

void TF_ImportGraphDefOptionsRemapControlDependency(TF_ImportGraphDefOptions* options,
                                                    const char* source_name,
                                                    TF_Operation* replacement) {
  TF_ImportGraphDefOptionsAddInputMapping(options, source_name, kControlIndex,
                                          {replacement, kControlIndex});
}

void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions* options,
                                                  TF_Operation* oper) {
  Guard(nullptr, [&] {
    ImplOf(options).control_dependencies.push_back(Unwrap(NotNull(oper, "the operation")));
  });
}

void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions* options,
                                             const char* source_name, int source_index) {
  Guard(nullptr,
        [&] { ImplOf(options).return_outputs.push_back(SourceName(source_name, source_index)); });
}

void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions* options,
                                                const char* source_name) {
  Guard(nullptr,
        [&] { ImplOf(options).return_nodes.emplace_back(NotNull(source_name, "the name")); });
}

int TF_ImportGraphDefOptionsNumReturnOutputs(const TF_ImportGraphDefOptions* options) {
  return options != nullptr ? static_cast<int>(options->impl.return_outputs.size()) : 0;
}

int TF_ImportGraphDefOptionsNumReturnOperations(const TF_ImportGraphDefOptions* options) {
  return options != nullptr ? static_cast<int>(options->impl.return_nodes.size()) : 0;
}

void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results) { delete results; }

void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results, int* count,
                                           TF_Output** outputs) {
  Expose(results, &TF_ImportGraphDefResults::outputs, count, outputs);
}

void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results, int* count,
                                              TF_Operation*** opers) {
  Expose(results, &TF_ImportGraphDefResults::opers, count, opers);
}

void TF_ImportGraphDefResultsMissingUnusedInputMappings(TF_ImportGraphDefResults* results,
                                                        int* count, const char*** source_names,
                                                        int** source_indices) {
  Expose(results, &TF_ImportGraphDefResults::missing_name_pointers, count, source_names);
  Expose(results, &TF_ImportGraphDefResults::missing_indices, count, source_indices);
}

void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                            const TF_ImportGraphDefOptions* options, TF_Status* status) {
  Guard(status, [&] { Import(graph, graph_def, options); });
}

TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults(TF_Graph* graph,
                                                            const TF_Buffer* graph_def,
                                                            const TF_ImportGraphDefOptions* options,
                                                            TF_Status* status) {
  return Guard(status,
               [&] { return new TF_ImportGraphDefResults(Import(graph, graph_def, options)); });
}

TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResultsNoSerialization(
    TF_Graph* graph, const TF_Buffer* graph_def, const TF_ImportGraphDefOptions* options,
    TF_Status* status) {
  return TF_GraphImportGraphDefWithResults(graph, graph_def, options, status);
}

void TF_GraphImportGraphDefWithReturnOutputs(TF_Graph* graph, const TF_Buffer* graph_def,
                                             const TF_ImportGraphDefOptions* options,
                                             TF_Output* outputs, int num_outputs,
                                             TF_Status* status) {
  Guard(status, [&] {
    const int requested = TF_ImportGraphDefOptionsNumReturnOutputs(options);
    Require(std::ssize(Array(outputs, num_outputs, "outputs")) == requested, "the options ask for ",
            requested, " outputs, but there is room for ", num_outputs);
    Require(TF_ImportGraphDefOptionsNumReturnOperations(options) == 0,
            "to return operations, use TF_GraphImportGraphDefWithResults");
    WrapOut(Import(graph, graph_def, options).outputs, outputs, num_outputs);
  });
}
