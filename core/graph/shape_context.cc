#include "core/graph/shape_context.h"

namespace tenon {
namespace {

[[noreturn]] void FailRank(const ShapeContext& c, int i, const char* bound, int rank) {
  Fail(Code::kInvalidArgument, "'", c.InputName(i), "' must have rank ", bound, rank,
       ", but has shape ", c.Input(i));
}

}  // namespace

const Shape& ShapeContext::Input(int i) const {
  if (!at_run_time_) return facts_[i]->shape;
  static const Shape kUnknown = Shape::UnknownRank();
  return op_.inputs[i].is_ref ? kUnknown : tensors_[i]->shape();
}

Shape ShapeContext::InputWithRank(int i, int rank) const {
  const Shape& shape = Input(i);
  if (!shape.has_rank()) return Shape::UnknownDims(rank);
  if (shape.rank() != rank) FailRank(*this, i, "", rank);
  return shape;
}

Shape ShapeContext::InputWithMinRank(int i, int min_rank) const {
  const Shape& shape = Input(i);
  if (shape.has_rank() && shape.rank() < min_rank) FailRank(*this, i, "at least ", min_rank);
  return shape;
}

Shape ShapeContext::InputWithMaxRank(int i, int max_rank) const {
  const Shape& shape = Input(i);
  if (shape.rank() > max_rank) FailRank(*this, i, "at most ", max_rank);
  return shape;
}

const Tensor* ShapeContext::Value(int i) const {
  CheckByValue(i);
  if (at_run_time_) return tensors_[i];
  return facts_[i]->value ? &facts_[i]->value : nullptr;
}

std::optional<int64_t> ShapeContext::IntValue(int i) const {
  const Tensor* value = Value(i);
  if (value == nullptr) return std::nullopt;
  if (value->size() != 1) FailRank(*this, i, "", 0);
  return value->ToInt();
}

std::optional<std::vector<int64_t>> ShapeContext::IntValues(int i) const {
  const Tensor* value = Value(i);
  if (value == nullptr) return std::nullopt;
  return value->ToInts();
}

Shape ShapeContext::ShapeFromValue(int i) const {
  const Tensor* value = Value(i);
  const bool is_partial = value == nullptr;
  if (is_partial && facts_[i]->partial_value) value = &facts_[i]->partial_value;
  if (Input(i).is_scalar()) {
    if (!is_partial && value->ToInt() != -1) FailRank(*this, i, "", 1);
    return Shape::UnknownRank();
  }
  const Dim length = InputWithRank(i, 1)[0];
  if (value == nullptr) return length < 0 ? Shape::UnknownRank() : Shape::UnknownDims(length);
  Shape shape(value->ToInts());
  for (Dim& dim : shape) {
    if (is_partial && dim == TensorFacts::kUnknownElement) dim = kUnknownDim;
    if (dim >= kUnknownDim) continue;
    Fail(Code::kInvalidArgument, "'", InputName(i), "' has the negative dimension ", dim);
  }
  return shape;
}

Dim ShapeContext::Merge(Dim a, Dim b, std::string_view what) {
  Require(a == b || a < 0 || b < 0, what, " must be equal, but are ", a, " and ", b);
  return a < 0 ? b : a;
}

Shape ShapeContext::Merge(const Shape& a, const Shape& b, std::string_view what) {
  Require(a.IsCompatibleWith(b), what, " must be equal, but are ", a, " and ", b);
  if (!a.has_rank()) return b;
  Shape merged = a;
  for (int i = 0; i < b.rank(); ++i) {
    if (merged[i] < 0) merged[i] = b[i];
  }
  return merged;
}

std::span<const HandleType> ShapeContext::InputHandle(int i) const {
  if (at_run_time_) return {};
  return facts_[i]->handle;
}

void ShapeContext::SetOutputHandle(int i, std::span<const HandleType> handle) {
  if (!at_run_time_) outputs_[i].handle.assign(handle.begin(), handle.end());
}

void SameShapeAsInput(ShapeContext& c) {
  c.SetOutput(0, c.Input(0));
  c.SetOutputHandle(0, c.InputHandle(0));
}

void ScalarOutputs(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.SetOutput(i, {});
}

void UnknownOutputs(ShapeContext&) {}

}  // namespace tenon
