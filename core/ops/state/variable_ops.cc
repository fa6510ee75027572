// Creating, reading and assigning variables, by handle and by reference.
#include "core/device/residence.h"
#include "core/ops/state/handles.h"
#include "core/ops/state/variant_math.h"

namespace tenon {
namespace {

Shape DeclaredShape(const OpContext& c) {
  const Shape& shape = c.attrs().GetShape("shape");
  // The oldest graphs wrote an unknown shape as a scalar's.
  return c.op_name() == "Variable" && shape.is_scalar() ? Shape::UnknownRank() : shape;
}

// A reference variable has a shape before it has a value, which Assign must respect. The first
// call for a variable records `shape`; every call returns the record.
Shape RecordedShape(Resources& resources, const Variable& variable, const Shape& shape) {
  const std::string key = StrCat("shape of ", reinterpret_cast<uintptr_t>(&variable));
  const auto record = resources.NodeState(
      key, [&] { return std::shared_ptr<void>(std::make_shared<Shape>(shape)); });
  return *static_cast<const Shape*>(record.get());
}

void VarHandleShape(ShapeContext& c) {
  SetHandleOutput(c, c.attrs().Type("dtype"), DeclaredShape(c));
}

void ReferenceShape(ShapeContext& c) {
  if (!c.at_run_time()) c.SetOutput(0, DeclaredShape(c));
}

Kernel NamedVariableCpu(const BindContext& c) {
  return [&resources = c.resources(), &attrs = c.attrs(), node = c.node_name(),
          shape = DeclaredShape(c), is_ref = c.op_name() != "VarHandleOp"](Step& s) {
    ObjectRef variable =
        resources.Shared(Variable::kKind, attrs, node, [&](const std::string& name) {
          return ObjectRef(std::make_shared<Variable>(name, attrs.Type("dtype")));
        });
    Tensor handle = Tensor::Holding(DType::kResource, std::move(variable));
    if (is_ref) RecordedShape(resources, handle.object<Variable>(), shape);
    s.SetOutput(0, std::move(handle));
  };
}

Kernel TemporaryVariableCpu(const BindContext& c) {
  return [name = c.node_name(), dtype = c.output_dtype(0), shape = DeclaredShape(c)](Step& s) {
    auto variable = std::make_shared<Variable>(name, dtype);
    variable->Assign(Tensor::Zeros(dtype, shape));
    s.SetOutput(0, Tensor::Holding(DType::kResource, std::move(variable)));
  };
}

void ReadShape(ShapeContext& c) {
  c.SetOutput(0, HeldShape(c, 0, c.output_dtype(0)));
  // A variable of variants also describes what they hold.
  if (c.InputHandle(0).size() > 1) c.SetOutputHandle(0, c.InputHandle(0).subspan(1));
}

Kernel ReadCpu(const BindContext& c) {
  return [dtype = c.output_dtype(0)](Step& s) { s.SetOutput(0, VariableAt(s, 0, dtype).Read()); };
}

// For ops whose second input must have the variable's shape.
void UpdateShape(ShapeContext& c) {
  const Shape shape = ShapeContext::Merge(ShapeOfVariable(c, 0, c.dtype(1)), c.Input(1),
                                          "the shapes of the variable and the value");
  if (c.num_outputs() > 0 && !c.at_run_time()) c.SetOutput(0, shape);
}

void AssignShape(ShapeContext& c) {
  if (c.at_run_time()) return;
  if (c.attrs().Bool("validate_shape")) {
    UpdateShape(c);
  } else {
    c.SetOutput(0, c.Input(1));
  }
}

void RequireFits(const Variable& variable, const Shape& shape, const Tensor& value) {
  Require(shape.IsCompatibleWith(value.shape()), "variable ", variable.name(), " has shape ", shape,
          ", but the value has shape ", value.shape());
}

Kernel AssignCpu(const BindContext& c) {
  return [&resources = c.resources(), validate = c.attrs().Bool("validate_shape")](Step& s) {
    const Tensor& value = s.input(1);
    Variable& variable = VariableAt(s, 0, value.dtype());
    if (validate && variable.is_initialized()) {
      const device::VariableAccess direct(device::VariableAccess::kDirect);
      variable.Inspect([&](const Tensor& old) { RequireFits(variable, old.shape(), value); });
    } else if (validate && s.num_outputs() > 0) {
      RequireFits(variable, RecordedShape(resources, variable, Shape::UnknownRank()), value);
    }
    variable.Assign(s.Take(1));
    ForwardReference(s);
  };
}

template <bool kSubtract>
Kernel AccumulateCpu(const BindContext& /*c*/) {
  return [](Step& s) {
    const Tensor& change = s.input(1);
    Variable& variable = VariableToUpdate(s, 0, change.dtype());
    variable.Update([&](Tensor& value) {
      RequireFits(variable, value.shape(), change);
      Accumulate(value, change, kSubtract);
    });
    ForwardReference(s);
  };
}

Kernel IsInitializedCpu(const BindContext& /*c*/) {
  return [](Step& s) {
    const auto* variable = dynamic_cast<const Variable*>(s.input(0).scalar<ObjectRef>().get());
    *s.out<bool>(0) = variable != nullptr && variable->is_initialized();
  };
}

void VariableShapeShape(ShapeContext& c) {
  const std::span<const HandleType> handle = c.InputHandle(0);
  c.SetOutput(0, {handle.empty() ? kUnknownDim : handle[0].shape.rank()});
}

Kernel VariableShapeCpu(const BindContext& c) {
  return [dtype = c.output_dtype(0)](Step& s) {
    const auto& variable = s.input(0).object<Variable>();
    RequireExists(variable);
    const device::VariableAccess direct(device::VariableAccess::kDirect);
    variable.Inspect([&](const Tensor& value) {
      s.SetOutput(0, Tensor::FromInts(dtype, {value.rank()}, value.shape().dims()));
    });
  };
}

Kernel DestroyResourceCpu(const BindContext& c) {
  return [must_exist = !c.attrs().Bool("ignore_lookup_error")](Step& s) {
    Object* resource = s.input(0).scalar<ObjectRef>().get();
    if (auto* variable = dynamic_cast<Variable*>(resource)) {
      if (must_exist) RequireExists(*variable);
      variable->Assign({});
    } else if (auto* destructible = dynamic_cast<Destructible*>(resource)) {
      destructible->Destroy();
    }
  };
}

// Reads never copy here, so only the check that the variable exists is left.
Kernel DisableCopyOnReadCpu(const BindContext& /*c*/) {
  return [](Step& s) {
    const device::VariableAccess direct(device::VariableAccess::kDirect);
    s.input(0).object<Variable>().Inspect([](const Tensor&) {});
  };
}

void CountUpToShape(ShapeContext& c) {
  c.SetOutput(0, ShapeContext::Merge(ShapeOfVariable(c, 0, c.output_dtype(0)), {},
                                     "the counter's shape and a scalar's"));
}

Kernel CountUpToCpu(const BindContext& c) {
  return [limit = c.attrs().Int("limit")](Step& s) {
    Tensor& before = s.output(0);
    VariableAt(s, 0, before.dtype()).Update([&](Tensor& counter) {
      Require(counter.rank() == 0, "the counter must be a scalar, but is ", counter);
      Dispatch<kIndices>(counter.dtype(), [&]<typename T>() {
        T& count = *counter.data<T>();
        if (count >= limit) Fail(Code::kOutOfRange, "the counter reached its limit of ", limit);
        *before.data<T>() = count++;
      });
    });
  };
}

constexpr const char* kReferenceAttrs =
    "shape: shape; dtype: type; container: string = ''; shared_name: string = ''";
constexpr const char* kAccumulateAttrs = "T: numbertype; use_locking: bool = false";
constexpr const char* kCountAttrs = "limit: int; T: {int32, int64}";
constexpr Effect kReads = Effect::kReadsState;
constexpr Effect kWrites = Effect::kWritesVariables;

constexpr OpSpec kOps[] = {
    {.signature = "VarHandleOp() -> (resource: resource)",
     .attrs = "container: string = ''; shared_name: string = ''; debug_name: string = ''; "
              "dtype: type; shape: shape; allowed_devices: list(string) = []",
     .shape = VarHandleShape,
     .cpu = NamedVariableCpu,
     .effect = kReads,
     .flags = kSessionConstant},
    {.signature = "Variable() -> (ref: Ref(dtype))",
     .attrs = kReferenceAttrs,
     .shape = ReferenceShape,
     .cpu = NamedVariableCpu,
     .effect = kReads,
     .flags = kSessionConstant},
    {.signature = "VariableV2() -> (ref: Ref(dtype))",
     .attrs = kReferenceAttrs,
     .shape = ReferenceShape,
     .cpu = NamedVariableCpu,
     .effect = kReads,
     .flags = kSessionConstant},
    {.signature = "TemporaryVariable() -> (ref: Ref(dtype))",
     .attrs = "shape: shape; dtype: type; var_name: string = ''",
     .shape = ReferenceShape,
     .cpu = TemporaryVariableCpu,
     .effect = Effect::kOther},
    {.signature = "DestroyTemporaryVariable(ref: Ref(T)) -> (value: T)",
     .attrs = "T: type; var_name: string",
     .shape = SameShapeAsInput,
     .cpu = ReadCpu,
     .effect = kReads},
    {.signature = "ReadVariableOp(resource: resource) -> (value: dtype)",
     .attrs = "dtype: type",
     .shape = ReadShape,
     .cpu = ReadCpu,
     .effect = kReads},
    {.signature = "AssignVariableOp(resource: resource, value: dtype) -> ()",
     .attrs = "dtype: type; validate_shape: bool = false",
     .shape = UpdateShape,
     .cpu = AssignCpu,
     .effect = kWrites,
     .kept_inputs = "value"},
    {.signature = "Assign(ref: Ref(T), value: T) -> (output_ref: Ref(T))",
     .attrs = "T: type; validate_shape: bool = true; use_locking: bool = true",
     .shape = AssignShape,
     .cpu = AssignCpu,
     .effect = kWrites,
     .kept_inputs = "value"},
    {.signature = "AssignAddVariableOp(resource: resource, value: dtype) -> ()",
     .attrs = "dtype: type",
     .shape = UpdateShape,
     .cpu = AccumulateCpu<false>,
     .effect = kWrites},
    {.signature = "AssignSubVariableOp(resource: resource, value: dtype) -> ()",
     .attrs = "dtype: type",
     .shape = UpdateShape,
     .cpu = AccumulateCpu<true>,
     .effect = kWrites},
    {.signature = "AssignAdd(ref: Ref(T), value: T) -> (output_ref: Ref(T))",
     .attrs = kAccumulateAttrs,
     .shape = UpdateShape,
     .cpu = AccumulateCpu<false>,
     .effect = kWrites},
    {.signature = "AssignSub(ref: Ref(T), value: T) -> (output_ref: Ref(T))",
     .attrs = kAccumulateAttrs,
     .shape = UpdateShape,
     .cpu = AccumulateCpu<true>,
     .effect = kWrites},
    {.signature = "VarIsInitializedOp(resource: resource) -> (is_initialized: bool)",
     .shape = ScalarOutputs,
     .cpu = IsInitializedCpu,
     .effect = kReads},
    {.signature = "IsVariableInitialized(ref: Ref(dtype)) -> (is_initialized: bool)",
     .attrs = "dtype: type",
     .shape = ScalarOutputs,
     .cpu = IsInitializedCpu,
     .effect = kReads},
    {.signature = "VariableShape(input: resource) -> (output: out_type)",
     .attrs = "out_type: {int32, int64} = int32",
     .shape = VariableShapeShape,
     .cpu = VariableShapeCpu,
     .effect = kReads},
    {.signature = "DestroyResourceOp(resource: resource) -> ()",
     .attrs = "ignore_lookup_error: bool = true",
     .shape = ScalarOutputs,
     .cpu = DestroyResourceCpu,
     .effect = kWrites},
    {.signature = "DisableCopyOnRead(resource: resource) -> ()",
     .shape = ScalarOutputs,
     .cpu = DisableCopyOnReadCpu,
     .effect = kReads},
    {.signature = "CountUpTo(ref: Ref(T)) -> (output: T)",
     .attrs = kCountAttrs,
     .shape = CountUpToShape,
     .cpu = CountUpToCpu,
     .effect = kWrites},
    {.signature = "ResourceCountUpTo(resource: resource) -> (output: T)",
     .attrs = kCountAttrs,
     .shape = CountUpToShape,
     .cpu = CountUpToCpu,
     .effect = kWrites},
};

}  // namespace

OpList VariableOps() { return kOps; }

}  // namespace tenon
