#include "core/ops/gradient.h"

#include <algorithm>

#include "core/base/dispatch.h"

namespace tenon {
namespace {

bool IsHandle(const Port& port) {
  return port.dtype == DType::kResource || port.dtype == DType::kVariant;
}

}  // namespace

bool GradientRule::KeepsInput(const Port& port) const {
  return IsHandle(port) || (kept & autodiff::KeepX(std::min(port.arg, 19))) != 0;
}

bool GradientRule::KeepsOutput(const Port& port) const {
  return IsHandle(port) || (kept & autodiff::KeepY(std::min(port.arg, 11))) != 0;
}

namespace autodiff {
namespace {

// A larger tensor of equal elements is a Fill, which keeps graphs small.
constexpr int64_t kMaxUniformConstant = 64;

Value IntConstant(Builder& builder, DType dtype, const Shape& shape,
                  std::span<const int64_t> elements) {
  return builder.Constant(Tensor::FromInts(dtype, shape, elements));
}

Value Uniform(Builder& builder, double number, DType dtype, const Shape& shape) {
  const Tensor scalar = ScalarTensor(number, dtype);
  if (shape.num_elements() > kMaxUniformConstant) {
    return Op("Fill", {IntConstant(builder, DType::kInt64, {shape.rank()}, shape.dims()), scalar});
  }
  Tensor tensor(dtype, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    CopyElements(dtype, tensor.data() + i * SizeOf(dtype), scalar.data(), 1);
  }
  return builder.Constant(std::move(tensor));
}

Value UniformLike(double number, const Value& x) {
  if (x.dtype() != DType::kResource) {
    if (x.shape().is_fully_known()) return Uniform(x.builder(), number, x.dtype(), x.shape());
    return Op("Fill", {ShapeOf(x), ScalarLike(number, x)});
  }
  const VariableType type = x.builder().TypeOfVariable(x);
  Require(type.dtype != DType::kInvalid, "the dtype of a resource's variable is not known");
  if (type.shape.is_fully_known()) return Uniform(x.builder(), number, type.dtype, type.shape);
  return Op("Fill", {VariableShapeOf(x), ScalarTensor(number, type.dtype)});
}

// The axes of `gradient` along which `x` was broadcast, if static shapes tell. `other` is the only
// other operand of the broadcast, or of unknown rank.
std::optional<Ints> BroadcastAxes(const Shape& gradient, const Shape& x, const Shape& other) {
  const int rank = other.has_rank() ? std::max(x.rank(), other.rank()) : gradient.rank();
  if (!x.has_rank() || rank < x.rank()) return std::nullopt;
  Ints axes;
  for (int axis = 0; axis < rank; ++axis) {
    const int back = axis - rank;
    if (-back > x.rank()) {
      axes.push_back(axis);
    } else if (x.dim(back) == 1) {
      if (gradient.rank() != rank || gradient[axis] != 1) axes.push_back(axis);
    } else if (x.dim(back) == kUnknownDim) {
      // It may turn out to be 1, which matters unless the other side cannot be longer.
      if (!other.has_rank() || (-back <= other.rank() && other.dim(back) != 1)) return std::nullopt;
    }
  }
  return axes;
}

Value UnbroadcastFrom(const Value& gradient, const Value& x, const Shape& other) {
  const Shape& shape = x.shape();
  if (shape.is_fully_known() && shape == gradient.shape()) return gradient;
  const std::optional<Ints> axes = BroadcastAxes(gradient.shape(), shape, other);
  if (!axes) {
    const Value target = ShapeOf(x);
    const Value found = Op("BroadcastGradientArgs", {target, ShapeOf(gradient)});
    return Op("Reshape", {Op("Sum", {gradient, found}), target});
  }
  if (axes->empty()) return gradient;
  const int rank = other.has_rank() ? std::max(shape.rank(), other.rank()) : gradient.rank();
  const int added = rank - shape.rank();
  if (added == 0) return Op("Sum", {gradient, *axes}, {{"keep_dims", true}});
  const Value sum = Op("Sum", {gradient, *axes});
  return axes->size() == added ? sum : ReshapeLike(sum, x);
}

Gradient ConcatenateSparse(std::span<const Gradient* const> terms) {
  const bool is_wide = std::ranges::any_of(
      terms, [](const Gradient* term) { return term->indices.dtype() == DType::kInt64; });
  Values indices;
  Values values;
  for (const Gradient* term : terms) {
    indices.push_back(is_wide ? Cast(term->indices, DType::kInt64) : term->indices);
    values.push_back(term->values);
  }
  return Gradient::Sparse(Op("ConcatV2", {indices, 0}), Op("ConcatV2", {values, 0}),
                          terms[0]->dense_shape);
}

}  // namespace

Value::Value() = default;
Value::Value(Builder& builder, std::shared_ptr<const Impl> impl)
    : builder_(&builder), impl_(std::move(impl)) {}
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Builder& Value::builder() const {
  if (impl_ == nullptr) Fail(Code::kInternal, "a gradient rule uses an empty value");
  return *builder_;
}

DType Value::dtype() const {
  builder();
  return impl_->dtype();
}

const Shape& Value::shape() const {
  builder();
  return impl_->shape();
}

const Tensor* Value::constant() const {
  builder();
  if (is_shape_only_) Fail(Code::kInternal, "a gradient rule reads a tensor that it does not keep");
  return impl_->constant();
}

std::optional<Ints> Value::ints() const {
  const Tensor* known = constant();
  return known == nullptr ? std::nullopt : std::optional(known->ToInts());
}

Value Value::ShapeOnly() const {
  Value result = *this;
  result.is_shape_only_ = true;
  return result;
}

const Value* Operand::first_value() const {
  if (kind_ == Kind::kValue) return static_cast<const Value*>(object_);
  if (kind_ != Kind::kValues) return nullptr;
  const auto& values = *static_cast<const Values*>(object_);
  return values.empty() ? nullptr : &values.front();
}

void Operand::AddTo(Values& inputs, const Value& like) const {
  switch (kind_) {
    case Kind::kValue:
      return inputs.push_back(*static_cast<const Value*>(object_));
    case Kind::kValues:
      for (const Value& value : *static_cast<const Values*>(object_)) inputs.push_back(value);
      return;
    case Kind::kInt:
      return inputs.push_back(IntConstant(like.builder(), DType::kInt32, {}, {&integer_, 1}));
    case Kind::kReal:
      return inputs.push_back(ScalarLike(real_, like));
    case Kind::kInts: {
      const auto& numbers = *static_cast<const Ints*>(object_);
      const Shape shape = {static_cast<Dim>(numbers.size())};
      return inputs.push_back(IntConstant(like.builder(), DType::kInt32, shape, numbers));
    }
    case Kind::kTensor:
      return inputs.push_back(like.builder().Constant(*static_cast<const Tensor*>(object_)));
  }
}

Values OpN(std::string_view op, Operands operands, Attrs attrs) {
  const Value* like = nullptr;
  for (const Operand& operand : operands) {
    if (like == nullptr) like = operand.first_value();
  }
  if (like == nullptr) Fail(Code::kInternal, "a gradient rule applies ", op, " to no value");
  Values inputs;
  inputs.reserve(operands.size());
  for (const Operand& operand : operands) operand.AddTo(inputs, *like);
  for (const Value& input : inputs) {
    if (!input || input.is_shape_only()) {
      Fail(Code::kInternal, "a gradient rule gives ", op, " a tensor that ",
           input ? "it does not keep" : "is empty");
    }
  }
  return like->builder().Apply(op, inputs, std::move(attrs));
}

Values OpN(std::string_view op, Operands operands) { return OpN(op, operands, {}); }

Value Op(std::string_view op, Operands operands, Attrs attrs) {
  return std::move(OpN(op, operands, std::move(attrs)).at(0));
}

Value Op(std::string_view op, Operands operands) { return Op(op, operands, {}); }

Value operator+(const Value& a, const Value& b) { return Op("AddV2", {a, b}); }
Value operator-(const Value& a, const Value& b) { return Op("Sub", {a, b}); }
Value operator*(const Value& a, const Value& b) { return Op("Mul", {a, b}); }
Value operator/(const Value& a, const Value& b) {
  return Op(Contains(kIntegers, a.dtype()) ? "FloorDiv" : "RealDiv", {a, b});
}
Value operator+(const Value& a, double b) { return a + ScalarLike(b, a); }
Value operator-(const Value& a, double b) { return a - ScalarLike(b, a); }
Value operator*(const Value& a, double b) { return a * ScalarLike(b, a); }
Value operator/(const Value& a, double b) { return a / ScalarLike(b, a); }
Value operator+(double a, const Value& b) { return ScalarLike(a, b) + b; }
Value operator-(double a, const Value& b) { return ScalarLike(a, b) - b; }
Value operator*(double a, const Value& b) { return ScalarLike(a, b) * b; }
Value operator/(double a, const Value& b) { return ScalarLike(a, b) / b; }
Value operator-(const Value& a) { return Op("Neg", {a}); }

Tensor ScalarTensor(double number, DType dtype) {
  if (number == 0) return Tensor::Zeros(dtype, {});
  return Dispatch < kNumeric |
         Types(DType::kBool) > (dtype, [&]<typename T>() {
           if constexpr (std::is_same_v<T, Half> || std::is_same_v<T, BFloat16> ||
                         std::is_same_v<T, Complex64>) {
             return Tensor::Scalar(T(static_cast<float>(number)));
           } else if constexpr (std::is_integral_v<T>) {
             return Tensor::Scalar(static_cast<T>(static_cast<int64_t>(number)));
           } else {
             return Tensor::Scalar(static_cast<T>(number));
           }
         });
}

Value ScalarLike(double number, const Value& like) {
  return like.builder().Constant(ScalarTensor(number, like.dtype()));
}

Value ShapeOf(const Value& x, DType dtype) {
  const Shape& shape = x.shape();
  if (!shape.is_fully_known()) return x.builder().DynamicShape(x, dtype);
  return IntConstant(x.builder(), dtype, {shape.rank()}, shape.dims());
}

Value RankOf(const Value& x) {
  if (x.rank() < 0) return Op("Size", {ShapeOf(x)});
  return x.builder().Constant(Tensor::Scalar<int32_t>(x.rank()));
}

Value NumElements(const Value& x, DType dtype) {
  if (!x.shape().is_fully_known()) return Op("Prod", {ShapeOf(x, dtype), 0});
  const int64_t size = x.shape().num_elements();
  return IntConstant(x.builder(), dtype, {}, {&size, 1});
}

Value ZerosLike(const Value& x) {
  return x.dtype() == DType::kVariant ? Op("ZerosLike", {x}) : UniformLike(0, x);
}

Value OnesLike(const Value& x) { return UniformLike(1, x); }

Value VariableShapeOf(const Value& handle, DType dtype) {
  const Shape shape = handle.builder().TypeOfVariable(handle).shape;
  if (!shape.is_fully_known()) return Op("VariableShape", {handle}, {{"out_type", dtype}});
  return IntConstant(handle.builder(), dtype, {shape.rank()}, shape.dims());
}

Value Cast(const Value& x, DType dtype) {
  return x.dtype() == dtype ? x : Op("Cast", {x}, {{"DstT", dtype}});
}

Value Conj(const Value& x) { return Contains(kComplexes, x.dtype()) ? Op("Conj", {x}) : x; }

Value ReshapeLike(const Value& x, const Value& like) {
  if (like.shape().is_fully_known() && x.shape() == like.shape()) return x;
  return Op("Reshape", {x, ShapeOf(like)});
}

Value Unbroadcast(const Value& gradient, const Value& x) {
  return UnbroadcastFrom(gradient, x, Shape::UnknownRank());
}

Gradient Gradient::Sparse(Value indices, Value values, Value dense_shape) {
  Gradient gradient(std::move(values));
  gradient.indices = std::move(indices);
  gradient.dense_shape = std::move(dense_shape);
  return gradient;
}

Value Densify(const Gradient& gradient) {
  if (!gradient.is_sparse()) return gradient.values;
  Require(static_cast<bool>(gradient.dense_shape),
          "a sparse gradient without a dense shape cannot be made dense");
  const std::optional<Ints> shape = gradient.dense_shape.ints();
  if (shape && !shape->empty()) {
    // A table that grows has keys for indices, and declares no rows.
    Require(shape->front() > 0 || gradient.indices.shape().num_elements() == 0,
            "the gradient of an embedding table is sparse, and cannot be made dense");
    return Op("UnsortedSegmentSum",
              {gradient.values, gradient.indices, Tensor::Scalar(shape->front())});
  }
  const Value rows = Op("StridedSlice", {gradient.dense_shape, Ints{0}, Ints{1}, Ints{1}},
                        {{"shrink_axis_mask", 1}});
  return Op("UnsortedSegmentSum", {gradient.values, gradient.indices, rows});
}

Gradient Accumulate(std::span<const Gradient> terms) {
  Values dense;
  std::vector<const Gradient*> sparse;
  for (const Gradient& term : terms) {
    if (term.is_sparse()) {
      sparse.push_back(&term);
    } else if (term) {
      dense.push_back(term.values);
    }
  }
  if (!sparse.empty()) {
    std::erase_if(dense, [](const Value& term) { return term.shape().num_elements() == 0; });
    Gradient sum = sparse.size() == 1 ? *sparse[0] : ConcatenateSparse(sparse);
    if (dense.empty()) return sum;
    dense.push_back(Densify(sum));
  }
  if (dense.empty()) return {};
  return dense.size() == 1 ? dense[0] : Op("AddN", {dense});
}

bool IsDifferentiable(DType dtype) {
  return Contains(kFloats | kHalves | kComplexes | Types(DType::kResource, DType::kVariant), dtype);
}

GradContext::GradContext(Builder& builder, const TypedOp& op, std::span<Input> inputs,
                         std::span<Output> outputs)
    : OpContext(op), builder_(builder), inputs_(inputs), outputs_(outputs) {}

Values GradContext::xs(std::string_view arg) const {
  const ArgRange range = InputRange(arg);
  Values values;
  for (int i = range.begin; i < range.end; ++i) values.push_back(x(i));
  return values;
}

const Value& GradContext::dy(int output) {
  Output& port = outputs_[output];
  if (port.gradient && !port.gradient.is_sparse()) return port.gradient.values;
  if (!port.dense) port.dense = port.gradient ? Densify(port.gradient) : ZerosLike(port.value);
  return port.dense;
}

Values GradContext::dys() {
  Values values;
  for (int i = 0; i < num_outputs(); ++i) values.push_back(dy(i));
  return values;
}

void GradContext::Set(int input, Gradient gradient) {
  if (Needs(input)) inputs_[input].gradient = std::move(gradient);
}

void GradContext::Set(int input, const Value& dense) { Set(input, Gradient(dense)); }

void GradContext::SetUnbroadcast(int input, const Value& gradient) {
  if (!Needs(input)) return;
  Set(input, num_inputs() == 2 ? UnbroadcastFrom(gradient, x(input), x(1 - input).shape())
                               : Unbroadcast(gradient, x(input)));
}

Attrs GradContext::Pick(std::initializer_list<std::string_view> names, Attrs more) const {
  for (const std::string_view name : names) more.Set(name, attrs().Get(name));
  return more;
}

Value GradContext::Constant(Tensor value) const { return builder_.Constant(std::move(value)); }

Value GradContext::Scalar(double number, DType dtype) const {
  return Constant(ScalarTensor(number, dtype));
}

Value GradContext::Vector(const Ints& numbers, DType dtype) const {
  return IntConstant(builder_, dtype, {static_cast<Dim>(numbers.size())}, numbers);
}

const GradientRule* FindRule(std::span<const GradientList> lists, std::string_view op) {
  for (const GradientList list : lists) {
    for (const GradientRule& rule : list) {
      if (rule.op == op) return &rule;
    }
  }
  return nullptr;
}

}  // namespace autodiff
}  // namespace tenon
