// Describing an operation, and adding it to its graph.

#include <exception>
#include <new>
#include <set>

#include "c_api/graph_handles.h"
#include "core/graph/build.h"
#include "core/graph/proto_convert.h"

using namespace tenon;
using namespace tenon::c_api;

struct TF_OperationDescription {
  Graph* graph = nullptr;
  std::shared_ptr<Graph> owner;  // Lets the graph be deleted first.
  Node* rewritten = nullptr;
  NodeSpec spec = {.argument_lengths = std::vector<int>()};
  bool has_device = false;
  std::set<std::string> colocations;
  std::exception_ptr first_error;
};

namespace {

// Without a status to report it to, an error is kept for TF_FinishOperation.
template <typename Body>
void Describe(TF_OperationDescription* description, TF_Status* status, Body body) {
  Guard(status, [&] {
    NotNull(description, "the description");
    try {
      body();
    } catch (...) {
      if (status == nullptr && !description->first_error) {
        description->first_error = std::current_exception();
      }
      throw;
    }
  });
}

void Store(TF_OperationDescription& description, std::string_view name, AttrValue value) {
  if (name == kColocationAttr) {
    const std::span<const std::string> groups = value.Strings();
    description.colocations = {groups.begin(), groups.end()};
    return;
  }
  const AttrValue* earlier = description.spec.attrs.Find(name);
  Require(earlier == nullptr || *earlier == value, "it was given two different values");
  description.spec.attrs.Set(name, std::move(value));
}

template <typename Make>
void Set(TF_OperationDescription* description, const char* name, TF_Status* status, Make make) {
  Describe(description, status, [&] {
    NotNull(name, "an attribute's name");
    try {
      Store(*description, name, make());
    } catch (Error& error) {
      error.AddContext(StrCat("attribute '", name, "'"));
      throw;
    }
  });
}

// `make` turns an item and its position into one of the list's values.
template <typename T, typename Make>
void SetList(TF_OperationDescription* description, const char* name, const T* items, int count,
             TF_Status* status, Make make) {
  Set(description, name, status, [&] {
    std::vector<decltype(make(*items, 0))> values;
    for (const T& item : Array(items, count, "values")) values.push_back(make(item, values.size()));
    return values;
  });
}

// The caller may change or delete its tensor.
Tensor CopyOf(const TF_Tensor* tensor) { return NotNull(tensor, "the tensor")->impl.Clone(); }

Node* Finish(TF_OperationDescription& description) {
  NodeSpec& spec = description.spec;
  if (description.first_error) {
    try {
      std::rethrow_exception(description.first_error);
    } catch (Error& error) {
      error.AddContext(StrCat("node '", spec.name, "'"));
      throw;
    }
  }
  if (const auto& groups = description.colocations; !groups.empty()) {
    spec.attrs.Set(kColocationAttr, std::vector(groups.begin(), groups.end()));
  }
  Graph& graph = *description.graph;
  const std::lock_guard lock(graph.mutex());
  if (description.rewritten == nullptr) return BuildNode(graph, std::move(spec));
  const bool changes_op = !spec.op.empty() || !spec.attrs.entries().empty() || !spec.inputs.empty();
  if (changes_op || !spec.control_inputs.empty()) RewriteNode(description.rewritten, spec);
  if (description.has_device) graph.SetDevice(description.rewritten, spec.device);
  return description.rewritten;
}

}  // namespace

TF_OperationDescription* TF_NewOperation(TF_Graph* graph, const char* op_type, const char* name) {
  auto* description = new (std::nothrow) TF_OperationDescription;
  Describe(description, nullptr, [&] {
    description->spec.name = NotNull(name, "the name");
    description->spec.op = NotNull(op_type, "the op type");
    description->owner = NotNull(graph, "the graph")->impl;
    description->graph = graph->impl.get();
  });
  return description;
}

TF_OperationDescription* TN_NewRewrite(TF_Operation* oper, const char* op_type) {
  auto* description = new (std::nothrow) TF_OperationDescription;
  Describe(description, nullptr, [&] {
    Node* node = Unwrap(NotNull(oper, "the operation"));
    description->rewritten = node;
    description->graph = node->graph;
    description->spec.name = node->name;
    if (op_type != nullptr) description->spec.op = op_type;
  });
  return description;
}

TF_Operation* TF_FinishOperation(TF_OperationDescription* description, TF_Status* status) {
  const std::unique_ptr<TF_OperationDescription> owned(description);
  return Guard(status, [&] { return Wrap(Finish(*NotNull(description, "the description"))); });
}

void TN_AbortOperation(TF_OperationDescription* description) { delete description; }

TF_OperationDescription* TF_NewOperationLocked(TF_Graph* graph, const char* op_type,
                                               const char* name) {
  return TF_NewOperation(graph, op_type, name);
}

TF_Operation* TF_FinishOperationLocked(TF_OperationDescription* description, TF_Status* status) {
  return TF_FinishOperation(description, status);
}

void TF_SetDevice(TF_OperationDescription* description, const char* device) {
  Describe(description, nullptr, [&] {
    description->spec.device = NotNull(device, "the device");
    description->has_device = true;
  });
}

void TF_AddInput(TF_OperationDescription* description, TF_Output input) {
  Describe(description, nullptr, [&] {
    description->spec.inputs.push_back(Unwrap(input));
    description->spec.argument_lengths->push_back(NodeSpec::kSingle);
  });
}

void TF_AddInputList(TF_OperationDescription* description, const TF_Output* inputs,
                     int num_inputs) {
  Describe(description, nullptr, [&] {
    NodeSpec& spec = description->spec;
    for (const TF_Output& input : Array(inputs, num_inputs, "inputs"))
      spec.inputs.push_back(Unwrap(input));
    spec.argument_lengths->push_back(num_inputs);
  });
}

void TF_AddControlInput(TF_OperationDescription* description, TF_Operation* input) {
  Describe(description, nullptr,
           [&] { description->spec.control_inputs.push_back(Unwrap(input)); });
}

void TF_ColocateWith(TF_OperationDescription* description, TF_Operation* oper) {
  Describe(description, nullptr, [&] {
    const Node& other = *Unwrap(NotNull(oper, "the operation to colocate with"));
    description->colocations.insert(StrCat(kColocationPrefix, other.name));
  });
}

void TF_SetAttrString(TF_OperationDescription* description, const char* name, const void* value,
                      size_t length) {
  Set(description, name, nullptr, [&] { return std::string(BytesAt(value, length)); });
}

void TF_SetAttrStringList(TF_OperationDescription* description, const char* name,
                          const void* const* values, const size_t* lengths, int num_values) {
  SetList(description, name, values, num_values, nullptr, [&](const void* value, size_t i) {
    return std::string(BytesAt(value, NotNull(lengths, "the array of lengths")[i]));
  });
}

void TF_SetAttrInt(TF_OperationDescription* description, const char* name, int64_t value) {
  Set(description, name, nullptr, [&] { return value; });
}

void TF_SetAttrIntList(TF_OperationDescription* description, const char* name,
                       const int64_t* values, int num_values) {
  SetList(description, name, values, num_values, nullptr,
          [](int64_t value, size_t) { return value; });
}

void TF_SetAttrFloat(TF_OperationDescription* description, const char* name, float value) {
  Set(description, name, nullptr, [&] { return value; });
}

void TF_SetAttrFloatList(TF_OperationDescription* description, const char* name,
                         const float* values, int num_values) {
  SetList(description, name, values, num_values, nullptr,
          [](float value, size_t) { return value; });
}

void TF_SetAttrBool(TF_OperationDescription* description, const char* name, unsigned char value) {
  Set(description, name, nullptr, [&] { return value != 0; });
}

void TF_SetAttrBoolList(TF_OperationDescription* description, const char* name,
                        const unsigned char* values, int num_values) {
  SetList(description, name, values, num_values, nullptr,
          [](unsigned char value, size_t) { return value != 0; });
}

void TF_SetAttrType(TF_OperationDescription* description, const char* name, TF_DataType value) {
  Set(description, name, nullptr, [&] { return DTypeFromNumber(value); });
}

void TF_SetAttrTypeList(TF_OperationDescription* description, const char* name,
                        const TF_DataType* values, int num_values) {
  SetList(description, name, values, num_values, nullptr,
          [](TF_DataType value, size_t) { return DTypeFromNumber(value); });
}

void TF_SetAttrPlaceholder(TF_OperationDescription* description, const char* name,
                           const char* placeholder) {
  Set(description, name, nullptr,
      [&] { return AttrValue::Placeholder(NotNull(placeholder, "the placeholder")); });
}

void TF_SetAttrFuncName(TF_OperationDescription* description, const char* name, const char* value,
                        size_t length) {
  Set(description, name, nullptr,
      [&] { return FunctionName{std::string(BytesAt(value, length)), {}}; });
}

void TN_SetAttrFuncNameList(TF_OperationDescription* description, const char* name,
                            const char* const* functions, int num_functions) {
  SetList(description, name, functions, num_functions, nullptr, [](const char* function, size_t) {
    return FunctionName{NotNull(function, "a function's name"), {}};
  });
}

void TF_SetAttrShape(TF_OperationDescription* description, const char* name, const int64_t* dims,
                     int num_dims) {
  Set(description, name, nullptr, [&] { return PartialShape(dims, num_dims); });
}

void TF_SetAttrShapeList(TF_OperationDescription* description, const char* name,
                         const int64_t* const* dims, const int* num_dims, int num_shapes) {
  SetList(description, name, num_dims, num_shapes, nullptr, [&](int rank, size_t i) {
    return PartialShape(dims != nullptr ? dims[i] : nullptr, rank);
  });
}

void TF_SetAttrTensorShapeProto(TF_OperationDescription* description, const char* name,
                                const void* proto, size_t length, TF_Status* status) {
  Set(description, name, status, [&] { return ParseShape(BytesAt(proto, length)); });
}

void TF_SetAttrTensorShapeProtoList(TF_OperationDescription* description, const char* name,
                                    const void* const* protos, const size_t* lengths,
                                    int num_shapes, TF_Status* status) {
  SetList(description, name, protos, num_shapes, status, [&](const void* proto, size_t i) {
    return ParseShape(BytesAt(proto, NotNull(lengths, "the array of lengths")[i]));
  });
}

void TF_SetAttrTensor(TF_OperationDescription* description, const char* name, TF_Tensor* value,
                      TF_Status* status) {
  Set(description, name, status, [&] { return CopyOf(value); });
}

void TF_SetAttrTensorList(TF_OperationDescription* description, const char* name,
                          TF_Tensor* const* values, int num_values, TF_Status* status) {
  SetList(description, name, values, num_values, status,
          [](const TF_Tensor* value, size_t) { return CopyOf(value); });
}

void TF_SetAttrValueProto(TF_OperationDescription* description, const char* name, const void* proto,
                          size_t length, TF_Status* status) {
  Set(description, name, status, [&] { return ParseAttrValue(BytesAt(proto, length)); });
}
