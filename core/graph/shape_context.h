#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/graph/typed_op.h"

namespace tenon {

// The dtype and shape of a variable's value, or of a list's elements.
struct HandleType {
  DType dtype;
  Shape shape;
};

// What is known of a tensor before it is computed.
struct TensorFacts {
  // Stands for an unknown element of `partial_value`.
  static constexpr int64_t kUnknownElement = INT32_MIN;

  Shape shape = Shape::UnknownRank();
  Tensor value;
  // A short integer tensor, usually a shape, of which only some elements are known.
  Tensor partial_value;
  // For a resource or variant. Known only in static inference.
  std::vector<HandleType> handle;
};

// A shape function's view of a node. Outputs start with unknown rank. One that is still not fully
// known at run time is left for the kernel to allocate.
class ShapeContext : public OpContext {
 public:
  // For static inference.
  ShapeContext(const TypedOp& op, std::span<const TensorFacts* const> inputs,
               std::span<TensorFacts> outputs)
      : OpContext(op), facts_(inputs), outputs_(outputs) {}
  // For binding.
  ShapeContext(const TypedOp& op, std::span<const Tensor* const> inputs,
               std::span<TensorFacts> outputs)
      : OpContext(op), tensors_(inputs), outputs_(outputs), at_run_time_(true) {}

  // If so, every shape and every value input is known. A reference has unknown rank then.
  bool at_run_time() const { return at_run_time_; }

  const Shape& Input(int i) const;
  // These throw if the rank is known to be wrong. InputWithRank always returns that rank.
  Shape InputWithRank(int i, int rank) const;
  Shape InputWithMinRank(int i, int min_rank) const;
  Shape InputWithMaxRank(int i, int max_rank) const;

  // The input must be in `value_inputs`. Null or nullopt if it is not known yet.
  const Tensor* Value(int i) const;
  std::optional<int64_t> IntValue(int i) const;
  std::optional<std::vector<int64_t>> IntValues(int i) const;
  // Reads an integer vector as a shape, as far as it is known. As in TensorFlow, -1 is an unknown
  // dimension and the scalar -1 an unknown rank; anything lower throws.
  Shape ShapeFromValue(int i) const;

  // Combines two facts about one thing. `what` names both: "bias length and channel count".
  static Dim Merge(Dim a, Dim b, std::string_view what);
  static Shape Merge(const Shape& a, const Shape& b, std::string_view what);

  void SetOutput(int i, Shape shape) { outputs_[i].shape = std::move(shape); }

  // Empty if unknown.
  std::span<const HandleType> InputHandle(int i) const;
  void SetOutputHandle(int i, std::span<const HandleType> handle);

 private:
  std::span<const TensorFacts* const> facts_;
  std::span<const Tensor* const> tensors_;
  std::span<TensorFacts> outputs_;
  bool at_run_time_ = false;
};

// Shape functions that many ops share.
void SameShapeAsInput(ShapeContext& c);  // Output 0 has input 0's shape and handle.
void ScalarOutputs(ShapeContext& c);
void UnknownOutputs(ShapeContext& c);

}  // namespace tenon
