#include "core/eager/operation.h"

#include <algorithm>

#include "core/base/parallel.h"
#include "core/base/small_array.h"
#include "core/device/call_streams.h"
#include "core/device/residence.h"
#include "core/device_ops/device_ops.h"
#include "core/eager/attrs_hash.h"
#include "core/eager/callable.h"
#include "core/eager/context.h"
#include "core/eager/recorder.h"

namespace tenon::eager {
namespace {

// Enough for the distinct shapes that one op meets in a training step. A miss costs only binding.
constexpr size_t kMaxIdleKernels = 64;
constexpr size_t kMaxTypings = 64;

uint64_t KeyOf(Inputs inputs) {
  uint64_t key = 0;
  for (const Handle* input : inputs) {
    key = Mix(key, (input->tensor.size() << 8) + static_cast<int>(input->tensor.dtype()));
  }
  return key;
}

bool TakesDTypesOf(const TypedOp& op, Inputs inputs) {
  return std::ranges::equal(op.inputs, inputs, {}, &Port::dtype,
                            [](const Handle* input) { return input->tensor.dtype(); });
}

// TensorFlow's code for an attribute that was never set is NOT_FOUND.
void RequireAttrs(const OpDef& def, const Attrs& attrs) {
  for (const OpDef::Attr& attr : def.attrs) {
    const auto gives_it = [&](const OpDef::Arg& arg) {
      return arg.type_attr == attr.name || arg.number_attr == attr.name ||
             arg.type_list_attr == attr.name;
    };
    if (attr.default_value || attrs.Has(attr.name) || std::ranges::any_of(def.inputs, gives_it)) {
      continue;
    }
    Fail(Code::kNotFound, "attribute '", attr.name, "' is missing");
  }
}

std::shared_ptr<const TypedOp> Type(const OpDef& def, const Attrs& attrs, Inputs inputs) try {
  Require(std::ranges::none_of(def.inputs, &OpDef::Arg::is_ref) &&
              std::ranges::none_of(def.outputs, &OpDef::Arg::is_ref),
          "an op on reference variables runs only in a graph");
  RequireAttrs(def, attrs);
  const SmallArray<DType> dtypes(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) dtypes[i] = inputs[i]->tensor.dtype();
  return MakeTypedOp(def, attrs, dtypes);
} catch (Error& error) {
  if (!std::string_view(error.what()).starts_with(def.name)) error.AddContext(def.name);
  throw;
}

std::shared_ptr<const Function> FunctionOfOneNode(const std::shared_ptr<const TypedOp>& op,
                                                  const OpTable& ops,
                                                  const FunctionLibrary& library) {
  Graph graph(ops);
  graph.functions() = library;
  FunctionSpec spec{.name = StrCat("__eager_", op->name, "_", NewHandleId())};
  for (const Port& port : op->inputs) {
    Node* argument = graph.AddNode(StrCat("input_", spec.inputs.size()),
                                   MakeTypedOp(ops.Get("Placeholder"), {{"dtype", port.dtype}}));
    spec.inputs.push_back({argument, 0});
  }
  Node* node = graph.AddNode(op->name, op);
  graph.Connect(node, spec.inputs, {});
  for (int i = 0; i < node->num_outputs(); ++i) spec.outputs.push_back({node, i});
  spec.control_outputs = {node};
  return MakeFunction(graph, spec);
}

// Unless a GPU is asked for, an op on a few numbers that are on the host is not worth one.
int ChooseDevice(const TypedOp& op, Inputs inputs, int wanted, int preferred) {
  constexpr int64_t kMaxHostElements = 16;
  const auto is_small_and_on_host = [](const Handle* input) {
    const Tensor& tensor = input->tensor;
    return tensor.dtype() != DType::kResource && tensor.size() <= kMaxHostElements &&
           device::IsAllOnHost(tensor);
  };
  const bool is_free = wanted == device::kAnywhere;
  const int gpu = is_free ? preferred : wanted;
  if (gpu == device::kHost || device::WorksAnywhere(*op.def) ||
      (is_free && std::ranges::all_of(inputs, is_small_and_on_host))) {
    return device::kHost;
  }
  if (device::HasDeviceKernel(op)) return gpu;
  if (device::HasFloats(op)) ++device::TheCounters().fallbacks;
  return device::kHost;
}

}  // namespace

Operation::Operation(Context& context, const OpDef& def, Attrs attrs, FunctionLibrary library)
    : context_(context), def_(def), attrs_(std::move(attrs)), library_(std::move(library)) {}

Operation::~Operation() = default;

void Operation::Execute(Inputs inputs, OutputRoom room, const RunOptions& options) {
  if (options.cancelled != nullptr) options.StartCall();
  context_.NoteOp(def_.name);
  if (context_.placement().is_active) [[unlikely]] {
    return ExecuteWithDevices(inputs, room, options);
  }
  KernelState& state = context_.kernel_state();
  const uint64_t generation = state.generation();
  const uint64_t key = KeyOf(inputs);
  std::unique_ptr<BoundKernel> kernel = TakeIdle(key, generation, inputs);
  Typed typed;
  if (kernel == nullptr) typed = TypeFor(inputs);
  const std::span<Handle> outputs = room((kernel ? kernel->op() : typed.op)->outputs.size());
  if (typed.callable != nullptr) return typed.callable->Execute(inputs, outputs, options);

  try {
    const CallScope scope(context_.threads());
    if (kernel == nullptr) kernel = std::make_unique<BoundKernel>(typed.op, state, inputs);
    kernel->Run(inputs, outputs);
  } catch (Error& error) {
    error.AddContext(def_.name);
    throw;
  }
  if (Recorder* recorder = ThreadRecorder()) {
    recorder->RecordOp(context_, kernel->op(), inputs, outputs);
  }
  if (kernel->is_worth_keeping()) PutIdle(key, generation, std::move(kernel));
}

void Operation::ExecuteWithDevices(Inputs inputs, OutputRoom room, const RunOptions& options) {
  const Typed typed = TypeFor(inputs);
  const std::span<Handle> outputs = room(typed.op->outputs.size());
  if (typed.callable != nullptr) return typed.callable->Execute(inputs, outputs, options);

  const device::Placement& placement = context_.placement();
  const int wanted = placement.Resolve(device::ThreadDevice());
  const int chosen = ChooseDevice(*typed.op, inputs, wanted, placement.preferred);
  const bool needs_host = chosen == device::kHost && !device::WorksAnywhere(def_);
  KernelState& state = context_.kernel_state();
  const uint64_t generation = state.generation();
  const uint64_t key = KeyOf(inputs) + static_cast<uint64_t>(chosen);
  std::unique_ptr<BoundKernel> kernel = TakeIdle(key, generation, inputs);
  try {
    const CallScope scope(context_.threads());
    device::WithStreams([&] {
      std::vector<Handle> copies(inputs.size());
      std::vector<const Handle*> given(inputs.begin(), inputs.end());
      for (size_t i = 0; needs_host && i < inputs.size(); ++i) {
        copies[i].tensor = device::OnHost(inputs[i]->tensor);
        given[i] = &copies[i];
      }
      if (kernel == nullptr) {
        const auto op = chosen == device::kHost ? typed.op : device::OnDevice(*typed.op, chosen);
        kernel = std::make_unique<BoundKernel>(op, state, given);
      }
      kernel->Run(given, outputs);
      // Under a device scope, this is how a tensor is moved.
      if (def_.name == "Identity" && wanted != device::kAnywhere) {
        outputs[0].tensor = device::CopyTo(wanted, outputs[0].tensor);
      }
    });
  } catch (Error& error) {
    error.AddContext(def_.name);
    throw;
  }
  if (Recorder* recorder = ThreadRecorder())
    recorder->RecordOp(context_, typed.op, inputs, outputs);
  if (kernel->is_worth_keeping()) PutIdle(key, generation, std::move(kernel));
}

Operation::Typed Operation::TypeFor(Inputs inputs) {
  const std::lock_guard lock(mutex_);
  for (const Typed& typed : typed_) {
    if (TakesDTypesOf(*typed.op, inputs)) return typed;
  }
  auto op = Type(def_, attrs_, inputs);
  std::shared_ptr<Callable> callable = MakeCallable(op);
  if (typed_.size() == kMaxTypings) typed_.erase(typed_.begin());
  return typed_.emplace_back(std::move(op), std::move(callable));
}

std::shared_ptr<Callable> Operation::MakeCallable(const std::shared_ptr<const TypedOp>& op) const {
  if (!def_.Has(kEngineOp) || CalledFunctions(*op).empty()) return nullptr;
  if (IsDirectCall(*op)) {
    return std::make_shared<Callable>(context_.shared_from_this(), library_,
                                      FunctionName{op->name, op->attrs});
  }
  const auto function = FunctionOfOneNode(op, context_.ops(), library_);
  FunctionLibrary library = library_;
  library[function->name()] = function;
  return std::make_shared<Callable>(context_.shared_from_this(), std::move(library),
                                    FunctionName{function->name(), {}});
}

std::unique_ptr<BoundKernel> Operation::TakeIdle(uint64_t key, uint64_t generation, Inputs inputs) {
  const std::lock_guard lock(mutex_);
  if (generation > generation_) {
    generation_ = generation;
    idle_.clear();
  }
  for (auto at = idle_.end(); at != idle_.begin();) {
    if ((--at)->key != key || !at->kernel->Serves(inputs)) continue;
    std::unique_ptr<BoundKernel> kernel = std::move(at->kernel);
    idle_.erase(at);
    return kernel;
  }
  return nullptr;
}

void Operation::PutIdle(uint64_t key, uint64_t generation, std::unique_ptr<BoundKernel> kernel) {
  const std::lock_guard lock(mutex_);
  if (generation != generation_) return;
  if (idle_.size() == kMaxIdleKernels) idle_.erase(idle_.begin());
  idle_.push_back({key, std::move(kernel)});
}

}  // namespace tenon::eager
