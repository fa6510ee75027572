#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/attrs.h"

namespace tenon {

struct OpDef;

// One input or output of a TypedOp.
struct Port {
  DType dtype = DType::kInvalid;
  bool is_ref = false;
  bool by_value = false;  // Named in OpSpec::value_inputs.
  bool kept = false;      // Named in OpSpec::kept_inputs.
  int arg = 0;            // Its argument's position in the signature.

  // The dtype of the tensor that travels through it.
  DType carried() const { return is_ref ? DType::kResource : dtype; }
};

// An op with every attribute settled, and hence with a flat list of typed inputs and outputs.
struct TypedOp {
  std::string name;
  const OpDef* def = nullptr;  // Null for an op that we lack.
  Attrs attrs;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

// The flat positions [begin, end) that one argument of the signature covers.
struct ArgRange {
  int begin;
  int end;

  int size() const { return end - begin; }
};

// What shape functions and binding both know of a node.
class OpContext {
 public:
  explicit OpContext(const TypedOp& op) : op_(op) {}

  const std::string& op_name() const { return op_.name; }
  const Attrs& attrs() const { return op_.attrs; }
  int num_inputs() const { return static_cast<int>(op_.inputs.size()); }
  int num_outputs() const { return static_cast<int>(op_.outputs.size()); }
  // For a reference, the dtype of what it refers to.
  DType dtype(int input) const { return op_.inputs[input].dtype; }
  DType output_dtype(int output) const { return op_.outputs[output].dtype; }
  ArgRange InputRange(std::string_view arg) const;
  ArgRange OutputRange(std::string_view arg) const;
  // For error messages: "axis", or "values[2]".
  std::string InputName(int input) const;

 protected:
  // Throws INTERNAL unless the op lists the input in `value_inputs`.
  void CheckByValue(int input) const;

  const TypedOp& op_;
};

}  // namespace tenon
