// Ops that introduce a value or pass one on unchanged.
#include "core/graph/variable.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

void ConstShape(ShapeContext& c) {
  const Tensor& value = c.attrs().GetTensor("value");
  Require(value.dtype() == c.output_dtype(0), "the value is ", value, ", but dtype is ",
          c.output_dtype(0));
  c.SetOutput(0, value.shape());
}

Kernel ConstCpu(const BindContext& c) {
  return [&value = c.attrs().GetTensor("value")](Step& s) { s.SetOutput(0, value); };
}

void DeclaredShape(ShapeContext& c) { c.SetOutput(0, c.attrs().GetShape("shape")); }

void PlaceholderWithDefaultShape(ShapeContext& c) {
  const Shape& declared = c.attrs().GetShape("shape");
  ShapeContext::Merge(c.Input(0), declared, "the default's shape and the declared shape");
  c.SetOutput(0, c.at_run_time() ? c.Input(0) : declared);
}

void IdentityNShape(ShapeContext& c) {
  for (int i = 0; i < c.num_inputs(); ++i) {
    c.SetOutput(i, c.Input(i));
    c.SetOutputHandle(i, c.InputHandle(i));
  }
}

// Fills the place of a value that only another branch computes; nothing reads it.
Kernel FakeParamCpu(const BindContext& c) {
  Shape shape = c.output_shape(0).has_rank() ? c.output_shape(0) : Shape{};
  std::ranges::replace(shape, kUnknownDim, 0);
  return [zeros = Tensor::Zeros(c.output_dtype(0), shape)](Step& s) { s.SetOutput(0, zeros); };
}

Kernel DereferenceCpu(const BindContext& c) {
  return [dtype = c.output_dtype(0)](Step& s) {
    const Object* target = s.input(0).scalar<ObjectRef>().get();
    if (dtype == DType::kString && target != nullptr && target->kind() != Variable::kKind) {
      Fail(Code::kUnimplemented, "the string handle of a ", target->kind(), " cannot be read");
    }
    s.SetOutput(0, s.input(0).object<Variable>().Read());
  };
}

constexpr OpSpec Identity(const char* signature, const char* attrs = "T: type") {
  return {.signature = signature, .attrs = attrs, .shape = SameShapeAsInput, .flags = kViewOfInput};
}

constexpr OpSpec kOps[] = {
    {.signature = "Const() -> (output: dtype)",
     .attrs = "value: tensor; dtype: type",
     .shape = ConstShape,
     .cpu = ConstCpu},
    {.signature = "Placeholder() -> (output: dtype)",
     .attrs = "dtype: type; shape: shape = ?",
     .shape = DeclaredShape,
     .flags = kEngineOp},
    {.signature = "PlaceholderWithDefault(input: dtype) -> (output: dtype)",
     .attrs = "dtype: type; shape: shape",
     .shape = PlaceholderWithDefaultShape,
     .flags = kEngineOp},
    {.signature = "NoOp() -> ()", .flags = kEngineOp},
    Identity("Identity(input: T) -> (output: T)"),
    Identity("RefIdentity(input: Ref(T)) -> (output: Ref(T))"),
    Identity("Snapshot(input: T) -> (output: T)"),
    Identity("StopGradient(input: T) -> (output: T)"),
    Identity("PreventGradient(input: T) -> (output: T)", "T: type; message: string = ''"),
    {.signature = "IdentityN(input: T) -> (output: T)",
     .attrs = "T: list(type) >= 1",
     .shape = IdentityNShape,
     .flags = kEngineOp},
    {.signature = "FakeParam() -> (output: dtype)",
     .attrs = "dtype: type; shape: shape",
     .shape = DeclaredShape,
     .cpu = FakeParamCpu},
    // Inserted where a reference meets an ordinary input.
    {.signature = "_Dereference(ref: resource) -> (value: dtype)",
     .attrs = "dtype: type",
     .cpu = DereferenceCpu,
     .effect = Effect::kReadsState},
};

}  // namespace

OpList ValueOps() { return kOps; }

}  // namespace tenon
