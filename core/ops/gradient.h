// What the author of a gradient rule writes. A rule applies ordinary ops to Values, so the one
// rule serves graphs, tapes and functions, and its result can be differentiated again.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/op_def.h"

namespace tenon::autodiff {

class Builder;

// A tensor that a Builder knows: the output of a node, or an eager tensor. Copies are cheap.
class Value {
 public:
  // Each Builder has its own subclass.
  class Impl {
   public:
    virtual ~Impl() = default;
    virtual DType dtype() const = 0;
    virtual const Shape& shape() const = 0;
    virtual const Tensor* constant() const = 0;
  };

  Value();
  Value(Builder& builder, std::shared_ptr<const Impl> impl);
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  explicit operator bool() const { return impl_ != nullptr; }
  DType dtype() const;
  // The static shape: fully known in eager mode, and anything in a graph.
  const Shape& shape() const;
  // -1 if it is unknown.
  int rank() const { return shape().rank(); }
  // The elements if they are known now, or null. For short cuts on axes and sizes only: what is
  // computed from them has no gradient, and a rule must also work without them.
  const Tensor* constant() const;
  // Likewise for an integer tensor.
  std::optional<std::vector<int64_t>> ints() const;

  Builder& builder() const;
  const std::shared_ptr<const Impl>& impl() const { return impl_; }
  // What a rule sees of a tensor that it does not keep: ShapeOf, RankOf, NumElements, ZerosLike,
  // OnesLike and Unbroadcast accept it, but an op does not.
  Value ShapeOnly() const;
  bool is_shape_only() const { return is_shape_only_; }

 private:
  Builder* builder_ = nullptr;
  std::shared_ptr<const Impl> impl_;
  bool is_shape_only_ = false;
};

using Values = std::vector<Value>;

// The dtype and static shape of the variable that a resource handle stands for.
struct VariableType {
  DType dtype = DType::kInvalid;
  Shape shape = Shape::UnknownRank();
};

// Appends nodes to a graph, or runs ops at once. Rules use it through the functions below.
class Builder {
 public:
  virtual ~Builder() = default;
  // Type and count attributes that the inputs imply may be left out.
  virtual Values Apply(std::string_view op, std::span<const Value> inputs, Attrs attrs) = 0;
  virtual Value Constant(Tensor value) = 0;
  // The run-time shape of a value whose static shape is incomplete. `x` may be shape-only.
  virtual Value DynamicShape(const Value& x, DType dtype) = 0;
  // Unknown for a resource that is not a variable.
  virtual VariableType TypeOfVariable(const Value& handle) = 0;
  // The same throughout one backward walk, and another in the next over the same tensors.
  virtual std::string WalkName() const = 0;
};

// An input of Op(). It refers to its argument, so it lives no longer than the full expression.
class Operand {
 public:
  Operand(const Value& value) : kind_(Kind::kValue), object_(&value) {}
  // Several inputs.
  Operand(const Values& values) : kind_(Kind::kValues), object_(&values) {}
  // An int32 scalar.
  Operand(int number) : Operand(int64_t{number}) {}
  Operand(int64_t number) : kind_(Kind::kInt), integer_(number) {}
  // A scalar with the dtype of the op's first Value.
  Operand(double number) : kind_(Kind::kReal), real_(number) {}
  // An int32 vector: `Ints{0, 2}`.
  Operand(const std::vector<int64_t>& numbers) : kind_(Kind::kInts), object_(&numbers) {}
  Operand(const Tensor& constant) : kind_(Kind::kTensor), object_(&constant) {}

  // The first Value that it holds, or null.
  const Value* first_value() const;
  void AddTo(Values& inputs, const Value& like) const;

 private:
  enum class Kind : uint8_t { kValue, kValues, kInt, kReal, kInts, kTensor };

  Kind kind_;
  union {
    const void* object_;
    int64_t integer_;
    double real_;
  };
};

using Ints = std::vector<int64_t>;
using Operands = std::initializer_list<Operand>;

// Applies an op, of whose operands at least one is a Value, and gives its first output:
// `Op("Sum", {x, Ints{0}}, {{"keep_dims", true}})`.
Value Op(std::string_view op, Operands operands);
Value Op(std::string_view op, Operands operands, Attrs attrs);
// The same, giving every output.
Values OpN(std::string_view op, Operands operands);
Values OpN(std::string_view op, Operands operands, Attrs attrs);

// A number takes the dtype of the Value beside it. `/` is RealDiv, or FloorDiv on integers.
Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
Value operator/(const Value& a, const Value& b);
Value operator+(const Value& a, double b);
Value operator-(const Value& a, double b);
Value operator*(const Value& a, double b);
Value operator/(const Value& a, double b);
Value operator+(double a, const Value& b);
Value operator-(double a, const Value& b);
Value operator*(double a, const Value& b);
Value operator/(double a, const Value& b);
Value operator-(const Value& a);

// A scalar of any numeric dtype, or bool.
Tensor ScalarTensor(double number, DType dtype);
// A constant with the dtype of `like`.
Value ScalarLike(double number, const Value& like);

// These are constants where the static shape allows, and accept shape-only values.
Value ShapeOf(const Value& x, DType dtype = DType::kInt32);
Value RankOf(const Value& x);
Value NumElements(const Value& x, DType dtype = DType::kInt32);
// Of a resource handle, these are like its variable.
Value ZerosLike(const Value& x);
Value OnesLike(const Value& x);
// The shape of the variable that a resource handle stands for.
Value VariableShapeOf(const Value& handle, DType dtype = DType::kInt32);

// These apply no op where none is needed.
Value Cast(const Value& x, DType dtype);
Value Conj(const Value& x);
// `like` may be shape-only.
Value ReshapeLike(const Value& x, const Value& like);
// Sums `gradient` over the axes along which `x` was broadcast, giving it the shape of `x`, which
// may be shape-only.
Value Unbroadcast(const Value& gradient, const Value& x);

// A dense gradient, a sparse one, or none. The gradient of a resource handle is its variable's.
struct Gradient {
  Gradient() = default;
  Gradient(Value dense) : values(std::move(dense)) {}
  // Zeros of `dense_shape`, with values[i] added to row indices[i]. Indices may repeat.
  static Gradient Sparse(Value indices, Value values, Value dense_shape);

  explicit operator bool() const { return static_cast<bool>(values); }
  bool is_sparse() const { return static_cast<bool>(indices); }

  Value values;
  Value indices;
  Value dense_shape;
};

Value Densify(const Gradient& gradient);
// Skips those that are none. The sum is sparse if all terms are.
Gradient Accumulate(std::span<const Gradient> terms);

// Whether tensors of this dtype carry gradients: floats, complex numbers, resources and variants.
bool IsDifferentiable(DType dtype);

// One op, as its rule sees it. The rule runs only if some output has a gradient and some input
// needs one. An input that the rule does not Set gets no gradient; to give it zeros, set them.
// For a case that it cannot handle, a rule throws UNIMPLEMENTED.
class GradContext : public OpContext {
 public:
  struct Input {
    Value value;
    bool is_needed = false;
    Gradient gradient;
  };
  struct Output {
    Value value;
    Gradient gradient;
    Value dense;  // Made by dy().
  };

  GradContext(Builder& builder, const TypedOp& op, std::span<Input> inputs,
              std::span<Output> outputs);

  // The op's inputs and outputs. Those that the rule does not keep are shape-only.
  const Value& x(int input = 0) const { return inputs_[input].value; }
  const Value& y(int output = 0) const { return outputs_[output].value; }
  // The inputs that one argument of the signature covers.
  Values xs(std::string_view arg) const;

  // An output's gradient, made dense; zeros if it has none.
  const Value& dy(int output = 0);
  Values dys();
  bool HasDy(int output) const { return static_cast<bool>(outputs_[output].gradient); }
  // As it arrived: dense, sparse or none.
  const Gradient& incoming(int output = 0) const { return outputs_[output].gradient; }

  bool Needs(int input) const { return inputs_[input].is_needed; }
  // Does nothing unless the input needs it, so test Needs only to save work.
  void Set(int input, Gradient gradient);
  void Set(int input, const Value& dense);
  // For element-wise ops whose inputs broadcast against each other: sets the input's gradient to
  // Unbroadcast(gradient, x(input)), with more short cuts.
  void SetUnbroadcast(int input, const Value& gradient);

  // Some of this op's attributes, to pass on: `g.Pick({"strides", "padding"})`.
  Attrs Pick(std::initializer_list<std::string_view> names, Attrs more = {}) const;

  Value Constant(Tensor value) const;
  Value Scalar(double number, DType dtype) const;
  Value Vector(const Ints& numbers, DType dtype = DType::kInt32) const;

  Builder& builder() const { return builder_; }
  const TypedOp& op() const { return op_; }

 private:
  Builder& builder_;
  std::span<Input> inputs_;
  std::span<Output> outputs_;
};

// The tensors whose elements a rule reads, and which a tape must therefore keep. The numbers count
// the arguments of the signature, so that a list is one argument. Shapes are always there.
using Kept = uint32_t;
constexpr Kept KeepX(int arg) { return Kept{1} << arg; }
constexpr Kept KeepY(int arg) { return Kept{1} << (20 + arg); }
inline constexpr Kept kX0 = KeepX(0), kX1 = KeepX(1), kX2 = KeepX(2), kX3 = KeepX(3),
                      kX4 = KeepX(4), kX5 = KeepX(5);
inline constexpr Kept kY0 = KeepY(0), kY1 = KeepY(1), kY2 = KeepY(2), kY3 = KeepY(3),
                      kY4 = KeepY(4), kY5 = KeepY(5);
inline constexpr Kept kAllX = KeepY(0) - 1, kAllY = ~kAllX;

}  // namespace tenon::autodiff

// `{"Exp", [](GradContext& g) { g.Set(0, g.dy() * Conj(g.y())); }, kY0}`. Asking for a gradient
// through an op that has no rule is an error.
struct tenon::GradientRule {
  const char* op;
  // Null if the op is not differentiable: gradients stop at it.
  void (*function)(autodiff::GradContext&);
  autodiff::Kept kept = 0;

  // Resources and variants are always kept, since their shapes say nothing of their zeros.
  bool KeepsInput(const Port& port) const;
  bool KeepsOutput(const Port& port) const;
};

namespace tenon::autodiff {

constexpr GradientRule NotDifferentiable(const char* op) { return {op, nullptr}; }

// Each core/ops/<area>/<name>_gradients.cc defines `GradientList <Name>Gradients()` in this
// namespace, and the build collects them.
using GradientList = std::span<const GradientRule>;

// Null if the lists have no rule for the op.
const GradientRule* FindRule(std::span<const GradientList> lists, std::string_view op);

}  // namespace tenon::autodiff
