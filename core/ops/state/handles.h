// What the ops on variables and lists share.
#pragma once

#include "core/graph/variable.h"
#include "core/ops/op.h"

namespace tenon {

// A resource that DestroyResourceOp can empty. Its handles keep the object itself alive.
class Destructible : public Object {
 public:
  virtual void Destroy() = 0;
};

// The static shape of what the handle at `input` holds, which must be of `dtype`.
Shape HeldShape(const ShapeContext& c, int input, DType dtype);
// The static shape of the variable that `input` names by handle or by reference.
Shape ShapeOfVariable(const ShapeContext& c, int input, DType dtype);
// Makes output 0 a scalar that holds `dtype` values of `shape`.
void SetHandleOutput(ShapeContext& c, DType dtype, const Shape& shape);

// The variable at `input`, which must be of `dtype`.
Variable& VariableAt(const Step& s, int input, DType dtype);
// Throws if it has no value. TensorFlow's code for that varies among the ops on handles.
void RequireExists(const Variable& variable, Code code = Code::kNotFound);
// For an op that updates a variable in place. `if_missing` is the code of its resource form.
Variable& VariableToUpdate(const Step& s, int input, DType dtype,
                           Code if_missing = Code::kNotFound);
// The Ref form of an op passes its first input on; the resource form has no output.
inline void ForwardReference(Step& s) {
  if (s.num_outputs() > 0) s.SetOutput(0, s.input(0));
}

}  // namespace tenon
