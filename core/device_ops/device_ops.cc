#include "core/device_ops/device_ops.h"

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>

#include "core/device/residence.h"
#include "core/device_ops/lowerings.h"
#include "core/device_ops/recipe_runner.h"
#include "core/graph/bind.h"
#include "core/graph/op_def.h"
#include "core/ops/builtin.h"
#include "core/ops/state/handles.h"
#include "core/ops/state/session_tensors.h"
#include "core/ops/state/tensor_list.h"

namespace tenon::device {
namespace {

constexpr const char* kDeviceAttr = "_gpu";

const Lowering* FindLowering(std::string_view op) {
  static const auto* const by_name = [] {
    auto* table = new std::unordered_map<std::string_view, const Lowering*>;
    for (const Lowerings family : {ArrayLowerings(), LayerLowerings(), MathLowerings(),
                                   ProductLowerings(), UpdateLowerings()}) {
      for (const Lowering& lowering : family) {
        for (std::string_view rest = lowering.ops; !rest.empty();) {
          const std::string_view name = rest.substr(0, rest.find(' '));
          (*table)[name] = &lowering;
          rest.remove_prefix(std::min(name.size() + 1, rest.size()));
        }
      }
    }
    return table;
  }();
  const auto found = by_name->find(op);
  return found != by_name->end() ? found->second : nullptr;
}

// Lowers the op when it first runs, since a variable's shape is not known before.
class DeviceKernel {
 public:
  explicit DeviceKernel(const BindContext& c)
      : op_(MakeTypedOp(BuiltinOps().Get(c.op_name()), c.attrs())),
        lowering_(*FindLowering(c.op_name())),
        device_(static_cast<int>(c.attrs().Int(kDeviceAttr))),
        name_(c.node_name()),
        resources_(c.resources()),
        inputs_(c.num_inputs()) {
    for (int i = 0; i < c.num_inputs(); ++i) constants_.push_back(c.constant(i));
  }

  void operator()(Step& s) {
    for (int i = 0; i < s.num_inputs(); ++i) inputs_[i] = &s.input(i);
    if (!output_shapes_) InferShapes();
    const auto is_empty = [](const Shape& shape) { return shape.num_elements() == 0; };
    if (s.num_outputs() > 0 && std::ranges::all_of(*output_shapes_, is_empty)) {
      return RunOnHost(s);
    }
    try {
      Stream& stream = Stream::Of(device_);
      lowering_.variables == Variables::kNone ? Run(s, stream) : RunOnVariables(s, stream);
    } catch (const Declined&) {
      RunOnHost(s);
      bool has_work = true;
      for (int i = 0; i < s.num_inputs(); ++i) has_work &= s.input(i).size() > 0;
      if (has_work) ++TheCounters().fallbacks;
    }
  }

 private:
  BindContext::Node node() const { return {name_, resources_, constants_}; }

  void InferShapes() {
    std::vector<TensorFacts> facts(op_->outputs.size());
    ShapeContext context(*op_, inputs_, facts);
    if (op_->def->spec.shape != nullptr) op_->def->spec.shape(context);
    output_shapes_.emplace();
    for (size_t i = 0; i < facts.size(); ++i) {
      output_shapes_->push_back(op_->outputs[i].is_ref ? Shape::UnknownRank() : facts[i].shape);
    }
  }

  void RunOnHost(Step& s) {
    std::vector<Tensor> copies(s.num_inputs());
    for (int i = 0; i < s.num_inputs(); ++i) inputs_[i] = &(copies[i] = OnHost(s.input(i)));
    std::vector<Tensor> results = Evaluate(*op_, {name_, resources_}, inputs_);
    for (int i = 0; i < s.num_outputs(); ++i) s.SetOutput(i, std::move(results[i]));
  }

  void Lower(Stream& stream) {
    const auto is_stale = [&](const Recipe::Buffer& buffer) {
      return buffer.kind == Recipe::Buffer::Kind::kInput &&
             buffer.shape != inputs_[buffer.index]->shape();
    };
    if (recipe_ && recipe_->is_reusable && std::ranges::none_of(recipe_->buffers, is_stale)) return;
    const BindContext::Node own = node();
    Builder builder(*op_, own, inputs_, *output_shapes_, stream);
    lowering_.lower(builder);
    // Only now does the last recipe go, so that this one has found its constants on the device.
    recipe_ = builder.Finish();
  }

  void Run(Step& s, Stream& stream) {
    Lower(stream);
    Enqueue(s, stream);
  }

  void Enqueue(Step& s, Stream& stream) {
    const auto is_updated = [&](int input) {
      return lowering_.variables == Variables::kUpdate &&
             op_->inputs[input].carried() == DType::kResource;
    };
    runner_.Run(*recipe_, inputs_, stream, is_updated, [&](int output, Tensor made) {
      s.SetOutput(output, MayBeOnDevice(made.dtype()) ? std::move(made) : MoveTo(kHost, made));
    });
  }

  DType VariableType() const { return op_->attrs.Type(op_->attrs.Has("dtype") ? "dtype" : "T"); }

  Variable& VariableAt(const Step& s, int input) const {
    auto& variable = s.input(input).object<Variable>();
    Accept(variable.dtype() == VariableType());
    Accept(lowering_.variables == Variables::kAssign || variable.is_initialized());
    return variable;
  }

  // A variable's value is the one view of a block of its own, and each snapshot is a further view.
  // That is how a writer knows whether anybody would notice.
  static bool MayOverwrite(Stream& stream, const Tensor& value) {
    const std::shared_ptr<Block> block = FindBlock(value);
    return block != nullptr && stream.MayOverwrite(block);
  }

  void RunOnVariables(Step& s, Stream& stream) {
    const VariableAccess access(VariableAccess::kDirect);
    if (lowering_.variables == Variables::kAssign) {
      Assign(s, stream);
    } else if (lowering_.variables == Variables::kUpdate) {
      Update(s, stream);
    } else {
      return Inspect(s, stream);
    }
    ForwardReference(s);
  }

  // The first read on a device moves the variable there.
  void Inspect(Step& s, Stream& stream) {
    Variable& variable = VariableAt(s, 0);
    const auto should_move = [](const Tensor& value) {
      return value.size() > 0 && DeviceOf(value) == kHost;
    };
    bool moves = false;
    variable.Inspect([&](const Tensor& value) { moves = should_move(value); });
    if (moves) {
      const VariableAccess moving(VariableAccess::kMoving);
      variable.Update([&](Tensor& value) {
        if (should_move(value)) value = stream.CopyOf(value, Stream::Lifetime::kLasting);
      });
    }
    variable.Inspect([&](const Tensor& value) {
      Accept(value.dtype() == VariableType());
      inputs_[0] = &value;
      if (lowering_.variables == Variables::kInspect) return Run(s, stream);
      const std::shared_ptr<Block> block = FindBlock(value);
      s.SetOutput(0, block != nullptr ? NewView(block, value.dtype(), value.shape()) : value);
    });
  }

  void Assign(Step& s, Stream& stream) {
    Variable& variable = VariableAt(s, 0);
    const Tensor& given = s.input(1);
    bool is_resident = false;
    bool fits = false;
    if (variable.is_initialized()) {
      variable.Inspect([&](const Tensor& value) {
        is_resident = IsOnDevice(value);
        fits = value.shape() == given.shape();
      });
    }
    // Restoring and initialising stay on the host, since frozen weights are folded there.
    if (!is_resident && !IsOnDevice(given)) return AssignOnHost(s);
    if (!fits) {
      if (op_->attrs.Bool("validate_shape")) return AssignOnHost(s);
      return variable.Assign(stream.CopyOf(given, Stream::Lifetime::kLasting));
    }
    variable.Update([&](Tensor& value) {
      if (value.shape() == given.shape() && MayOverwrite(stream, value)) {
        stream.Copy(value, given);
      } else {
        value = stream.CopyOf(given, Stream::Lifetime::kLasting);
      }
    });
  }

  void AssignOnHost(Step& s) {
    const VariableAccess access(VariableAccess::kThroughHost);
    RunOnHost(s);
  }

  void Update(Step& s, Stream& stream) {
    std::vector<Variable*> variables;
    for (int i = 0; op_->inputs[i].carried() == DType::kResource; ++i) {
      variables.push_back(&VariableAt(s, i));
    }
    Variable::Update(variables, [&](std::span<Tensor* const> values) {
      for (size_t i = 0; i < values.size(); ++i) {
        Accept(values[i]->dtype() == VariableType() && values[i]->size() > 0);
        Accept(std::ranges::count(values, values[i]) == 1);
        inputs_[i] = values[i];
      }
      Lower(stream);
      for (Tensor* value : values) {
        if (!MayOverwrite(stream, *value))
          *value = stream.CopyOf(*value, Stream::Lifetime::kLasting);
      }
      Enqueue(s, stream);
    });
  }

  std::shared_ptr<const TypedOp> op_;  // As it runs on the CPU.
  const Lowering& lowering_;
  int device_;
  std::string name_;
  Resources& resources_;
  std::vector<const Tensor*> constants_;
  std::vector<const Tensor*> inputs_;
  std::optional<std::vector<Shape>> output_shapes_;
  std::optional<Recipe> recipe_;
  RecipeRunner runner_;
};

// Without a shape function, the executor leaves the outputs to the kernel.
const OpDef& DeviceForm(const OpDef& def) {
  struct Form {
    explicit Form(const OpSpec& original)
        : spec{.signature = original.signature,
               .attrs = original.attrs,
               .cpu = [](const BindContext& c) { return Kernel(DeviceKernel(c)); },
               .effect = original.effect,
               .value_inputs = original.value_inputs},
          def(spec) {}

    OpSpec spec;
    OpDef def;
  };
  static std::mutex mutex;
  static auto* const forms = new std::map<const OpDef*, Form>;
  const std::lock_guard lock(mutex);
  return forms->try_emplace(&def, def.spec).first->second.def;
}

Kernel BindTransfer(const BindContext& c) {
  return [device = static_cast<int>(c.attrs().Int(kDeviceAttr))](Step& s) {
    const Tensor& value = s.input(0);
    if (device == kHost ? IsAllOnHost(value) : DeviceOf(value) == device) {
      s.SetOutput(0, value.is_borrowed() ? value.View() : s.Take(0));
    } else {
      s.SetOutput(0, device == kHost ? OnHost(value) : Stream::Of(device).CopyOf(value));
    }
  };
}

constexpr OpSpec kToDevice = {
    .signature = "_ToDevice(input: T) -> (output: T)", .attrs = "T: type", .cpu = BindTransfer};
constexpr OpSpec kToHost = {
    .signature = "_ToHost(input: T) -> (output: T)", .attrs = "T: type", .cpu = BindTransfer};

const TensorList* AsList(const ObjectRef& object) {
  return dynamic_cast<const TensorList*>(object.get());
}

}  // namespace

bool HasDeviceKernel(std::string_view op) { return FindLowering(op) != nullptr; }

bool HasDeviceKernel(const TypedOp& op) {
  if (op.def == nullptr || FindLowering(op.name) == nullptr) return false;
  constexpr TypeSet kComputed = kDeviceFloats | Types(DType::kBool);
  constexpr TypeSet kRead =
      kComputed | kIndices | Types(DType::kUint8, DType::kResource, DType::kVariant);
  const TypeSet written = op.name.starts_with("Arg") ? kIndices : kComputed;
  TypeSet all = 0;
  for (const Port& port : op.inputs) {
    if (!port.by_value && !Contains(kRead, port.dtype)) return false;
    if (!port.by_value) all |= Types(port.dtype);
  }
  for (const Port& port : op.outputs) {
    if (!Contains(written, port.dtype)) return false;
    all |= Types(port.dtype);
  }
  return (all & kDeviceFloats) != 0 || op.name.starts_with("Logical");
}

bool HasFloats(const TypedOp& op) {
  const auto is_float = [](const Port& port) {
    return Contains(kFloats | kHalves | kComplexes, port.dtype);
  };
  return std::ranges::any_of(op.inputs, is_float) || std::ranges::any_of(op.outputs, is_float);
}

bool WorksAnywhere(const OpDef& op) {
  constexpr std::string_view kPassers[] = {
      "EmptyTensorList",      "TensorListElementShape",
      "TensorListFromTensor", "TensorListGetItem",
      "TensorListLength",     "TensorListPopBack",
      "TensorListPushBack",   "TensorListReserve",
      "TensorListResize",     "TensorListScatter",
      "TensorListScatterV2",  "TensorListScatterIntoExistingList",
      "TensorListSetItem",    "TensorListSplit",
      "GetSessionTensor",     "IdentityN",
      "_AdvanceLoop"};
  return op.Has(kViewOfInput) || (op.Has(kReadsShapesOnly) && !HasDeviceKernel(op.name)) ||
         SessionTensors::IsMadeBy(op.name) ||
         std::ranges::find(kPassers, op.name) != std::end(kPassers);
}

bool ReadsOnDevice(const TypedOp& op, int input) {
  const Port& port = op.inputs[input];
  return Contains(kDeviceFloats | Types(DType::kBool), port.carried()) && !port.by_value &&
         FindLowering(op.name)->variables == Variables::kNone && !op.name.ends_with("Like");
}

std::shared_ptr<const TypedOp> OnDevice(const TypedOp& op, int device) {
  Attrs attrs = op.attrs;
  attrs.Set(kDeviceAttr, device);
  return MakeTypedOp(DeviceForm(*op.def), std::move(attrs));
}

std::shared_ptr<const TypedOp> Transfer(DType dtype, int device) {
  static const auto* const to_device = new OpDef(kToDevice);
  static const auto* const to_host = new OpDef(kToHost);
  return MakeTypedOp(device == kHost ? *to_host : *to_device,
                     {{"T", dtype}, {kDeviceAttr, device}});
}

bool IsAllOnHost(const Tensor& value) {
  if (!IsInUse()) return true;
  if (value.dtype() != DType::kVariant) return !IsOnDevice(value);
  return std::ranges::all_of(value.values<ObjectRef>(), [](const ObjectRef& object) {
    const TensorList* list = AsList(object);
    return list == nullptr || std::ranges::all_of(list->items, IsAllOnHost);
  });
}

Tensor CopyTo(int device, const Tensor& value) {
  if (device == kHost) return OnHost(value);
  return MayBeOnDevice(value.dtype()) && IsPlain(value.dtype()) ? MoveTo(device, value) : value;
}

Tensor OnHost(const Tensor& value) {
  if (IsAllOnHost(value)) return value;
  if (value.dtype() != DType::kVariant) return MoveTo(kHost, value);
  Tensor copy = value.Clone();
  for (ObjectRef& object : copy.values<ObjectRef>()) {
    if (AsList(object) == nullptr) continue;
    auto list = std::make_shared<TensorList>(*AsList(object));
    for (Tensor& item : list->items) item = OnHost(item);
    object = std::move(list);
  }
  return copy;
}

}  // namespace tenon::device
