#include "core/ops/state/handles.h"

namespace tenon {

Shape HeldShape(const ShapeContext& c, int input, DType dtype) {
  const std::span<const HandleType> handle = c.InputHandle(input);
  if (handle.empty() || handle[0].dtype == DType::kInvalid) return Shape::UnknownRank();
  Require(handle[0].dtype == dtype, "expected a handle to ", dtype, " values, but it holds ",
          handle[0].dtype);
  return handle[0].shape;
}

Shape ShapeOfVariable(const ShapeContext& c, int input, DType dtype) {
  return c.dtype(input) == DType::kResource ? HeldShape(c, input, dtype) : c.Input(input);
}

void SetHandleOutput(ShapeContext& c, DType dtype, const Shape& shape) {
  // At run time the kernel gives the handle, and a known shape would have another allocated.
  if (c.at_run_time()) return;
  const HandleType held{dtype, shape};
  c.SetOutput(0, {});
  c.SetOutputHandle(0, std::span(&held, 1));
}

Variable& VariableAt(const Step& s, int input, DType dtype) {
  auto& variable = s.input(input).object<Variable>();
  Require(variable.dtype() == dtype, "variable ", variable.name(), " holds ", variable.dtype(),
          ", but is used as ", dtype);
  return variable;
}

void RequireExists(const Variable& variable, Code code) {
  if (variable.is_initialized()) return;
  Fail(code, "variable '", variable.name(),
       "' has no value; run its initialiser or restore it from a checkpoint");
}

Variable& VariableToUpdate(const Step& s, int input, DType dtype, Code if_missing) {
  Variable& variable = VariableAt(s, input, dtype);
  if (s.num_outputs() == 0) RequireExists(variable, if_missing);
  return variable;
}

}  // namespace tenon
