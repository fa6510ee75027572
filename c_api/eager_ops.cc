// Describing and executing eager ops. eager_attributes.cc has their attributes.

#include <shared_mutex>

#include "c_api/eager_op.h"
#include "c_api/session_handles.h"
#include "core/base/device_name.h"

using namespace tenon;
using namespace tenon::c_api;

struct TN_PreparedOp {
  std::shared_ptr<eager::Context> context;
  std::unique_ptr<eager::Operation> impl;
};

namespace {

std::shared_ptr<const OpDef> PublicSignature(const eager::Context& context, const char* name) {
  if (NotNull(name, "the op's name")[0] == '_' && context.ops().Find(name) != nullptr) {
    Fail(Code::kNotFound, "the op '", name, "' is internal");
  }
  return context.Signature(name);
}

std::string CanonicalDevice(const char* name) {
  if (name == nullptr || name[0] == '\0') return "";
  const auto parsed = DeviceName::Parse(name);
  Require(parsed.has_value(), "'", name, "' is not a device name such as '/device:CPU:0'");
  return parsed->ToString();
}

// Turns the device that was asked for into one that exists, or into none if that is left open.
void Place(TFE_Op& op) {
  const std::vector<int>& gpus = op.context->placement().gpus;
  if (op.device.empty() && gpus.empty()) op.device = kDefaultDevice;
  if (op.device.empty() || op.device == kDefaultDevice) return;
  const SessionOptions& options = op.context->options();
  const DeviceName wanted = DeviceName::Parse(op.device).value();
  const bool gets_gpu = wanted.type == "GPU" && !gpus.empty();
  const int count = gets_gpu ? static_cast<int>(gpus.size()) : options.cpu_devices;
  DeviceName nearest = DeviceName::Cpu(wanted.id < count ? std::max(wanted.id, 0) : 0);
  if (gets_gpu) nearest.type = "GPU";
  if (!wanted.Admits(nearest) && !options.allows_soft_placement) {
    const std::string problem = wanted.type == "GPU" ? device::FindGpus().problem : "";
    Fail(Code::kInvalidArgument, op.def->name, " asks for the device '", op.device,
         "', which does not exist; allow_soft_placement would run it on ", nearest.type, ":0",
         problem.empty() ? "" : ". ", problem);
  }
  op.device = nearest.ToString();
}

// Makes the op's device the thread's, while it lasts.
class DeviceScope {
 public:
  explicit DeviceScope(const TFE_Op& op) {
    if (op.device.empty() || !op.context->placement().is_active) return;
    outer_ = std::exchange(device::ThreadDevice(), op.device);
  }
  DeviceScope(const DeviceScope&) = delete;
  ~DeviceScope() {
    if (outer_) device::ThreadDevice() = std::move(*outer_);
  }

 private:
  std::optional<std::string> outer_;
};

void Keep(TFE_Op& op, std::span<TFE_TensorHandle* const> inputs) {
  op.inputs.insert(op.inputs.end(), inputs.begin(), inputs.end());
  for (TFE_TensorHandle* input : inputs) ++input->references;
}

int LengthOf(const TFE_Op& op, const std::vector<OpDef::Arg>& args, const char* name) {
  const auto arg = std::ranges::find(args, NotNull(name, "the argument's name"), &OpDef::Arg::name);
  Require(arg != args.end(), op.def->name, " has no such argument as '", name, "'");
  const std::string& attr = arg->number_attr.empty() ? arg->type_list_attr : arg->number_attr;
  if (attr.empty()) return 1;
  const AttrValue* value = op.attrs.Find(attr);
  if (value == nullptr) {
    const auto declared = std::ranges::find(op.def->attrs, attr, &OpDef::Attr::name);
    if (declared == op.def->attrs.end() || !declared->default_value) {
      Fail(Code::kNotFound, "the length of '", name, "' needs the attribute '", attr, "'");
    }
    value = &*declared->default_value;
  }
  return static_cast<int>(arg->number_attr.empty() ? value->list_size() : value->Int());
}

TF_AttrType AttrTypeOf(const OpDef& def, const char* name, unsigned char* is_list) {
  const auto attr =
      std::ranges::find(def.attrs, NotNull(name, "the attribute's name"), &OpDef::Attr::name);
  Require(attr != def.attrs.end(), def.name, " has no attribute '", name, "'");
  if (is_list != nullptr) *is_list = attr->is_list ? 1 : 0;
  return static_cast<TF_AttrType>(attr->kind);
}

// Calls `execute(inputs, room)`, and hands the outputs to the caller. `count` receives their
// number as soon as it is known.
template <typename Execute>
void ExecuteWithHandles(std::span<TFE_TensorHandle* const> inputs,
                        std::span<TFE_TensorHandle*> outputs, size_t& count, Execute execute) {
  const SmallArray<const eager::Handle*> handles(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    Require(inputs[i] != nullptr, "the tensor handle for input ", i, " is NULL");
    handles[i] = &inputs[i]->impl;
  }
  // Most ops have one output, which is then made where it will stay.
  std::unique_ptr<TFE_TensorHandle> only;
  std::vector<eager::Handle> several;
  execute(handles, [&](size_t needed) {
    count = needed;
    Require(needed <= outputs.size(), "the op has ", needed, " outputs, but there is room for ",
            outputs.size());
    if (needed == 1) return std::span(&(only = std::make_unique<TFE_TensorHandle>())->impl, 1);
    several.resize(needed);
    return std::span(several);
  });
  if (only != nullptr) outputs[0] = only.release();
  HandOver(several, outputs.data(), TFE_DeleteTensorHandle,
           [](eager::Handle& output) { return new TFE_TensorHandle(std::move(output)); });
}

}  // namespace

TFE_Op* TFE_NewOp(TFE_Context* context, const char* op_or_function_name, TF_Status* status) {
  return Guard(status, [&] {
    auto op = std::make_unique<TFE_Op>();
    op->owner = NotNull(context, "the context");
    op->context = context->impl;
    op->def = PublicSignature(*op->context, op_or_function_name);
    return op.release();
  });
}

void TFE_DeleteOp(TFE_Op* op) { delete op; }

void TFE_OpReset(TFE_Op* op, const char* op_or_function_name, const char* device_name,
                 TF_Status* status) {
  Guard(status, [&] {
    auto def = PublicSignature(*NotNull(op, "the op")->context, op_or_function_name);
    op->device = CanonicalDevice(device_name);
    op->def = std::move(def);
    op->attrs = Attrs();
    op->error = nullptr;
    op->DropInputs();
  });
}

const char* TFE_OpGetName(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] { return NotNull(op, "the op")->def->name.c_str(); });
}

TFE_Context* TFE_OpGetContext(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] { return NotNull(op, "the op")->owner; });
}

void TFE_OpSetDevice(TFE_Op* op, const char* device_name, TF_Status* status) {
  Guard(status, [&] { NotNull(op, "the op")->device = CanonicalDevice(device_name); });
}

const char* TFE_OpGetDevice(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] { return NotNull(op, "the op")->device.c_str(); });
}

void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status) {
  Guard(status, [&] {
    const std::vector<OpDef::Arg>& args = NotNull(op, "the op")->def->inputs;
    const DType dtype = NotNull(input, "the tensor handle")->impl.tensor.dtype();
    Keep(*op, {&input, 1});
    if (op->next_argument >= args.size()) return;
    const OpDef::Arg& arg = args[op->next_argument++];
    // Of a list that is given item by item, the end shows only when the op is executed.
    if (!arg.number_attr.empty() || !arg.type_list_attr.empty()) {
      op->next_argument = args.size();
    } else if (!arg.type_attr.empty()) {
      op->SetAttr(arg.type_attr, dtype);
    }
  });
}

void TFE_OpAddInputList(TFE_Op* op, TFE_TensorHandle** inputs, int num_inputs, TF_Status* status) {
  Guard(status, [&] {
    const std::vector<OpDef::Arg>& args = NotNull(op, "the op")->def->inputs;
    std::vector<DType> dtypes;
    for (const TFE_TensorHandle* input : Array(inputs, num_inputs, "tensor handles")) {
      dtypes.push_back(NotNull(input, "a tensor handle")->impl.tensor.dtype());
    }
    if (op->next_argument < args.size()) {
      const OpDef::Arg& arg = args[op->next_argument];
      if (!arg.type_list_attr.empty()) {
        op->SetAttr(arg.type_list_attr, dtypes);
      } else if (!arg.number_attr.empty()) {
        op->SetAttr(arg.number_attr, num_inputs);
        if (!arg.type_attr.empty() && num_inputs > 0) op->SetAttr(arg.type_attr, dtypes[0]);
      } else {
        // A function's arguments may all come as one list.
        Require(op->context->ops().Find(op->def->name) == nullptr, op->def->name, "'s input '",
                arg.name, "' is one tensor, not a list");
        op->next_argument = args.size();
      }
      ++op->next_argument;
    }
    Keep(*op, {inputs, dtypes.size()});
  });
}

int TFE_OpGetFlatInputCount(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] { return static_cast<int>(NotNull(op, "the op")->inputs.size()); });
}

TFE_TensorHandle* TFE_OpGetFlatInput(const TFE_Op* op, int index, TF_Status* status) {
  return Guard(status, [&] {
    TFE_TensorHandle* const* input = ItemAt(NotNull(op, "the op")->inputs, index);
    Require(input != nullptr, "the op has ", op->inputs.size(), " inputs, so none at ", index);
    return *input;
  });
}

int TFE_OpGetInputLength(TFE_Op* op, const char* input_name, TF_Status* status) {
  const auto length = [&] {
    const OpDef& def = *NotNull(op, "the op")->def;
    return LengthOf(*op, def.inputs, input_name);
  };
  return Guard(status, length, -1);
}

int TFE_OpGetOutputLength(TFE_Op* op, const char* output_name, TF_Status* status) {
  const auto length = [&] {
    const OpDef& def = *NotNull(op, "the op")->def;
    return LengthOf(*op, def.outputs, output_name);
  };
  return Guard(status, length, -1);
}

TF_AttrType TFE_OpGetAttrType(TFE_Op* op, const char* attr_name, unsigned char* is_list,
                              TF_Status* status) {
  const auto type = [&] { return AttrTypeOf(*NotNull(op, "the op")->def, attr_name, is_list); };
  return Guard(status, type, TF_ATTR_INT);
}

TF_AttrType TFE_OpNameGetAttrType(TFE_Context* context, const char* op_or_function_name,
                                  const char* attr_name, unsigned char* is_list,
                                  TF_Status* status) {
  const auto type = [&] {
    const auto def = PublicSignature(*NotNull(context, "the context")->impl, op_or_function_name);
    return AttrTypeOf(*def, attr_name, is_list);
  };
  return Guard(status, type, TF_ATTR_INT);
}

void TFE_Execute(TFE_Op* op, TFE_TensorHandle** retvals, int* num_retvals, TF_Status* status) {
  Guard(status, [&] {
    const auto room = Array(retvals, *NotNull(num_retvals, "the number of results"), "results");
    if (NotNull(op, "the op")->error) std::rethrow_exception(op->error);
    Place(*op);
    const DeviceScope scope(*op);
    size_t count = 0;
    ExecuteWithHandles(op->inputs, room, count, [&](eager::Inputs inputs, eager::OutputRoom place) {
      op->context->Execute(op->def->name, op->attrs, inputs, place);
    });
    *num_retvals = static_cast<int>(count);
    op->DropInputs();
  });
}

TN_PreparedOp* TN_PrepareOp(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] {
    if (NotNull(op, "the op")->error) std::rethrow_exception(op->error);
    return new TN_PreparedOp{op->context, op->context->Prepare(op->def->name, op->attrs)};
  });
}

TN_PreparedOp* TN_PrepareFunction(TFE_Context* context, const TF_Function* function,
                                  const TF_Function* const* callees, int num_callees,
                                  TF_Status* status) {
  return Guard(status, [&] {
    const auto& impl = NotNull(context, "the context")->impl;
    FunctionLibrary library;
    for (const TF_Function* callee : Array(callees, num_callees, "callees")) {
      library.emplace(NotNull(callee, "a callee")->impl->name(), callee->impl);
    }
    return new TN_PreparedOp{impl, impl->Prepare(NotNull(function, "the function")->impl, library)};
  });
}

TN_PreparedOp* TN_PrepareGraphFunction(TFE_Context* context, TF_Graph* graph, const char* name,
                                       TF_Status* status) {
  return Guard(status, [&] {
    const auto& impl = NotNull(context, "the context")->impl;
    const Graph& owner = *NotNull(graph, "the graph")->impl;
    const std::shared_lock lock(owner.mutex());
    const auto function = owner.FindFunction(NotNull(name, "the name"));
    if (function == nullptr) Fail(Code::kNotFound, "the graph has no function named '", name, "'");
    return new TN_PreparedOp{impl,
                             impl->Prepare(function->WithCalleesFrom(owner), FunctionLibrary())};
  });
}

void TN_DeletePreparedOp(TN_PreparedOp* op) { delete op; }

int TN_Execute(TN_PreparedOp* op, const TN_RunOptions* options, TFE_TensorHandle* const* inputs,
               int num_inputs, TFE_TensorHandle** outputs, int max_outputs, TF_Status* status) {
  size_t count = 0;
  const bool succeeded = Guard(status, [&] {
    eager::Operation& impl = *NotNull(op, "the op")->impl;
    ExecuteWithHandles(Array(inputs, num_inputs, "inputs"), Array(outputs, max_outputs, "outputs"),
                       count, [&](eager::Inputs handles, eager::OutputRoom place) {
                         impl.Execute(handles, place, OptionsOf(options));
                       });
    return true;
  });
  return succeeded || static_cast<int>(count) > max_outputs ? static_cast<int>(count) : 0;
}
