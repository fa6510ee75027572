#include "core/ops/control/gradient_form.h"

namespace tenon::autodiff {
namespace {

DType WiderIndex(DType a, DType b) { return b == DType::kInt64 ? b : a; }

Gradient NoRows(const GradientForm& form, const Value& dense_shape) {
  const Value row =
      Op("StridedSlice", {Cast(dense_shape, DType::kInt64), Ints{1}, Ints{0}, Ints{1}},
         {{"end_mask", 1}});
  const Value shape = Op("ConcatV2", {Tensor::Vector<int64_t>({0}), row, 0});
  return Gradient::Sparse(dense_shape.builder().Constant(Tensor(form.index_dtype, {0})),
                          Op("Fill", {shape, ScalarTensor(0, form.dtype)}), dense_shape);
}

Gradient EveryRow(const GradientForm& form, const Value& dense) {
  const Value shape = ShapeOf(dense, form.shape_dtype);
  const Value rows = Op("GatherV2", {Cast(shape, form.index_dtype), 0, 0});
  return Gradient::Sparse(Op("Range", {0.0, rows, 1.0}), dense, shape);
}

}  // namespace

GradientForm GradientForm::Of(const Gradient& gradient) {
  if (!gradient) return {};
  if (!gradient.is_sparse()) return {Kind::kDense, gradient.values.dtype()};
  const Tensor* shape = gradient.dense_shape.constant();
  return {Kind::kSparse, gradient.values.dtype(), gradient.indices.dtype(),
          gradient.dense_shape.dtype(), shape == nullptr ? Tensor() : *shape};
}

GradientForm GradientForm::Join(const GradientForm& a, const GradientForm& b) {
  if (a.kind != b.kind) return a.kind > b.kind ? a : b;
  GradientForm form = a;
  form.index_dtype = WiderIndex(a.index_dtype, b.index_dtype);
  form.shape_dtype = WiderIndex(a.shape_dtype, b.shape_dtype);
  return form;
}

void Flatten(const Gradient& gradient, Values& flat) {
  if (gradient) flat.push_back(gradient.values);
  if (gradient.is_sparse()) flat.insert(flat.end(), {gradient.indices, gradient.dense_shape});
}

std::vector<Gradient> Unflatten(std::span<const GradientForm> forms, std::span<const Value> flat) {
  std::vector<Gradient> gradients(forms.size());
  const Value* next = flat.data();
  for (size_t i = 0; i < forms.size(); ++i) {
    if (!forms[i].is_none()) gradients[i].values = *next++;
    if (!forms[i].is_sparse()) continue;
    gradients[i].indices = *next++;
    const Value& shape = *next++;
    const Tensor& known = forms[i].dense_shape;
    gradients[i].dense_shape = known ? Cast(shape.builder().Constant(known), shape.dtype()) : shape;
  }
  return gradients;
}

void AppendStaticShapes(const GradientForm& form, const Shape& shape, std::vector<Shape>& shapes) {
  if (form.is_sparse()) {
    shapes.push_back(Concat({kUnknownDim}, shape.Sub(1)));
    shapes.push_back({kUnknownDim});
    shapes.push_back({shape.has_rank() ? shape.rank() : kUnknownDim});
  } else if (!form.is_none()) {
    shapes.push_back(shape);
  }
}

DType BlueprintDType(DType x, const GradientForm& form) {
  if (x == DType::kVariant) return x;
  return form.is_sparse() ? form.shape_dtype : DType::kInt32;
}

Value Blueprint(const Value& x, const GradientForm& form) {
  if (x.dtype() == DType::kVariant) return x;
  const DType dtype = BlueprintDType(x.dtype(), form);
  // A resource need not be a variable, and then only its rule knows its shape.
  if (form.dense_shape) return Cast(x.builder().Constant(form.dense_shape), dtype);
  return x.dtype() == DType::kResource ? VariableShapeOf(x, dtype) : ShapeOf(x, dtype);
}

Gradient Conform(const Gradient& gradient, const GradientForm& form, const Value& blueprint) {
  if (gradient.is_sparse()) {
    return Gradient::Sparse(Cast(gradient.indices, form.index_dtype), gradient.values,
                            Cast(gradient.dense_shape, form.shape_dtype));
  }
  if (form.is_sparse()) {
    const bool is_empty = !gradient || gradient.values.shape().num_elements() == 0;
    return is_empty && blueprint ? NoRows(form, blueprint) : EveryRow(form, gradient.values);
  }
  if (gradient || form.is_none()) return gradient;
  if (blueprint.dtype() == DType::kVariant) return ZerosLike(blueprint);
  return Op("Fill", {blueprint, ScalarTensor(0, form.dtype)});
}

}  // namespace tenon::autodiff
