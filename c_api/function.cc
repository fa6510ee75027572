// Functions, and a graph's library of them.

#include "core/graph/function.h"

#include "c_api/graph_handles.h"
#include "core/graph/build.h"
#include "core/graph/export.h"
#include "core/graph/proto_convert.h"

using namespace tenon;
using namespace tenon::c_api;

namespace {

const std::shared_ptr<const Function>& ImplOf(const TF_Function* function) {
  return NotNull(function, "the function")->impl;
}

std::vector<const Node*> NodesOf(const TF_Operation* const* opers, int count, const char* what) {
  std::vector<const Node*> nodes;
  for (const TF_Operation* oper : Array(opers, count, what))
    nodes.push_back(reinterpret_cast<const Node*>(oper));
  return nodes;
}

int ArgumentTypes(const TF_Function* function, std::vector<OpDef::Arg> OpDef::* args,
                  TF_DataType* types, int max_types) {
  if (function == nullptr) return 0;
  return CopyOut(function->impl->signature().*args, types, max_types,
                 [](const OpDef::Arg& arg) { return Wrap(arg.dtype); });
}

}  // namespace

TF_Function* TF_GraphToFunction(const TF_Graph* graph, const char* name, unsigned char append_hash,
                                int num_opers, const TF_Operation* const* opers, int num_inputs,
                                const TF_Output* inputs, int num_outputs, const TF_Output* outputs,
                                const char* const* output_names, const TF_FunctionOptions* options,
                                const char* description, TF_Status* status) {
  return TF_GraphToFunctionWithControlOutputs(
      graph, name, append_hash, num_opers, opers, num_inputs, inputs, num_outputs, outputs,
      output_names, 0, nullptr, nullptr, options, description, status);
}

TF_Function* TF_GraphToFunctionWithControlOutputs(
    const TF_Graph* graph, const char* name, unsigned char append_hash, int num_opers,
    const TF_Operation* const* opers, int num_inputs, const TF_Output* inputs, int num_outputs,
    const TF_Output* outputs, const char* const* output_names, int num_control_outputs,
    const TF_Operation* const* control_outputs, const char* const* control_output_names,
    const TF_FunctionOptions*, const char* description, TF_Status* status) {
  return ReadGraph(graph, status, [&](const Graph& impl) {
    FunctionSpec spec{NotNull(name, "the function's name")};
    spec.inputs = UnwrapOutputs(inputs, num_inputs, "inputs");
    spec.outputs = UnwrapOutputs(outputs, num_outputs, "outputs");
    if (num_opers != -1) spec.nodes = NodesOf(opers, num_opers, "operations");
    spec.control_outputs = NodesOf(control_outputs, num_control_outputs, "control outputs");
    if (output_names != nullptr)
      spec.output_names = ToStrings(output_names, num_outputs, "output names");
    if (control_output_names != nullptr) {
      spec.control_output_names =
          ToStrings(control_output_names, num_control_outputs, "control output names");
    }
    if (description != nullptr) spec.description = description;
    spec.append_hash = append_hash != 0;
    return new TF_Function{MakeFunction(impl, spec)};
  });
}

TF_Function* TF_FunctionImportFunctionDef(const void* proto, size_t length, TF_Status* status) {
  return Guard(status, [&] { return new TF_Function{ParseFunction(BytesAt(proto, length))}; });
}

void TF_DeleteFunction(TF_Function* function) { delete function; }

const char* TF_FunctionName(TF_Function* function) {
  return function != nullptr ? function->impl->name().c_str() : "";
}

void TF_FunctionToFunctionDef(TF_Function* function, TF_Buffer* function_def, TF_Status* status) {
  Guard(status, [&] { Fill(function_def, SerializeFunction(*ImplOf(function))); });
}

void TF_FunctionSetAttrValueProto(TF_Function* function, const char* name, const void* proto,
                                  size_t length, TF_Status* status) {
  Guard(status, [&] {
    const Function& before = *ImplOf(function);
    function->impl = before.WithAttr(NotNull(name, "the attribute's name"),
                                     ParseAttrValue(BytesAt(proto, length)));
  });
}

void TF_FunctionGetAttrValueProto(TF_Function* function, const char* name, TF_Buffer* value,
                                  TF_Status* status) {
  Guard(status, [&] {
    const Function& impl = *ImplOf(function);
    const AttrValue* found = impl.attrs().Find(NotNull(name, "the attribute's name"));
    Require(found != nullptr, "function '", impl.name(), "' has no attribute '", name, "'");
    Fill(value, SerializeAttrValue(*found));
  });
}

bool TN_FunctionIsStateful(const TF_Function* function) {
  return function != nullptr && function->impl->is_stateful();
}

int TN_FunctionInputTypes(const TF_Function* function, TF_DataType* types, int max_types) {
  return ArgumentTypes(function, &OpDef::inputs, types, max_types);
}

int TN_FunctionOutputTypes(const TF_Function* function, TF_DataType* types, int max_types) {
  return ArgumentTypes(function, &OpDef::outputs, types, max_types);
}

void TN_FunctionToGraph(const TF_Function* function, TF_Graph* graph, TF_Output* inputs,
                        TF_Output* outputs, TF_Status* status) {
  WriteGraph(graph, status, [&](Graph& impl) {
    const OpDef& signature = ImplOf(function)->signature();
    const int num_inputs =
        static_cast<int>(Array(inputs, std::ssize(signature.inputs), "inputs").size());
    const int num_outputs =
        static_cast<int>(Array(outputs, std::ssize(signature.outputs), "outputs").size());
    const OpenedFunction opened = OpenFunction(*function->impl, impl);
    WrapOut(opened.arguments, inputs, num_inputs);
    WrapOut(opened.results, outputs, num_outputs);
  });
}

void TF_GraphCopyFunction(TF_Graph* graph, const TF_Function* function, const TF_Function* gradient,
                          TF_Status* status) {
  WriteGraph(graph, status, [&](Graph& impl) {
    if (gradient == nullptr) return impl.AddFunction(ImplOf(function));
    GraphTransaction transaction(impl);
    impl.AddFunction(ImplOf(function));
    impl.AddFunction(gradient->impl);
    SetGradient(impl, function->impl->name(), gradient->impl->name());
    transaction.Commit();
  });
}

void TN_GraphAddFunction(TF_Graph* graph, const TF_Function* function, TF_Status* status) {
  WriteGraph(graph, status, [&](Graph& impl) { impl.AddFunctionWithCallees(ImplOf(function)); });
}

int TF_GraphNumFunctions(TF_Graph* graph) {
  return ReadGraph(graph, nullptr,
                   [](const Graph& impl) { return static_cast<int>(impl.functions().size()); });
}

int TF_GraphGetFunctions(TF_Graph* graph, TF_Function** functions, int max_functions,
                         TF_Status* status) {
  return ReadGraph(graph, status, [&](const Graph& impl) {
    const size_t room = Array(functions, max_functions, "functions").size();
    std::vector<const Function*> listed;
    for (const auto& [name, function] : impl.functions()) {
      if (listed.size() < room) listed.push_back(function.get());
    }
    HandOver(listed, functions, TF_DeleteFunction, [&](const Function* function) {
      return new TF_Function{function->WithCalleesFrom(impl)};
    });
    return static_cast<int>(listed.size());
  });
}

TN_Strings* TN_GraphFunctionNames(TF_Graph* graph) {
  return ReadGraph(graph, nullptr, [](const Graph& impl) {
    std::vector<std::string> names;
    for (const auto& [name, function] : impl.functions()) names.push_back(name);
    return new TN_Strings{std::move(names)};
  });
}

TF_Function* TN_GraphFindFunction(TF_Graph* graph, const char* name, TF_Status* status) {
  return ReadGraph(graph, status, [&](const Graph& impl) {
    const auto function = impl.FindFunction(NotNull(name, "the function's name"));
    if (function == nullptr) Fail(Code::kNotFound, "the graph has no function named '", name, "'");
    return new TF_Function{function->WithCalleesFrom(impl)};
  });
}

bool TN_OperationIsStateful(TF_Operation* oper) {
  return Guard(nullptr, [&] {
    const Node& node = *Unwrap(NotNull(oper, "the operation"));
    const std::shared_lock lock(node.graph->mutex());
    return IsStateful(*node.op, node.graph->functions());
  });
}
