#include "core/ops/array/indexing.h"

#include <algorithm>
#include <string>
#include <vector>

#include "core/base/dispatch.h"
#include "core/ops/state/handles.h"

namespace tenon {
namespace {

// "[1,0]" for that element of an array of `shape`; nothing for a scalar.
std::string Subscript(const Shape& shape, int64_t flat) {
  Shape position = shape;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    position[axis] = flat % shape[axis];
    flat /= shape[axis];
  }
  return shape.is_scalar() ? "" : StrCat(position);
}

bool IsBelow(int64_t index, int64_t limit) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(limit);
}

void RequireHeldDType(const Tensor& value, DType dtype) {
  Require(value.dtype() == dtype, "the variable holds ", value.dtype(), ", not ", dtype);
}

}  // namespace

Shape RequestedShape(const ShapeContext& c, int i) {
  const Tensor* value = c.Value(i);
  if (value == nullptr) return c.ShapeFromValue(i);
  Shape shape;
  for (int64_t axis = 0; axis < value->size(); ++axis) {
    const int64_t dim = IntAt(*value, axis);
    if (dim < (c.at_run_time() ? 0 : kUnknownDim)) {
      Fail(Code::kInvalidArgument, c.InputName(i), " must not be negative, but is ",
           value->ToInts());
    }
    shape.Append(dim);
  }
  return shape;
}

Dim RequestedLength(const ShapeContext& c, int i) {
  c.InputWithRank(i, 0);
  const std::optional<int64_t> length = c.IntValue(i);
  if (length && *length < 0) {
    Fail(Code::kInvalidArgument, c.InputName(i), " must not be negative, but is ", *length);
  }
  return length.value_or(kUnknownDim);
}

std::span<const int64_t> WideIndices(const Tensor& indices, int64_t* room) {
  if (indices.dtype() == DType::kInt64) return indices.values<int64_t>();
  Dispatch<kSmallInts | Types(DType::kInt32)>(
      indices.dtype(), [&]<typename T>() { std::ranges::copy(indices.values<T>(), room); });
  return {room, static_cast<size_t>(indices.size())};
}

std::span<const int64_t> WideIndices(Step& s, int i) {
  const Tensor& indices = s.input(i);
  if (indices.dtype() == DType::kInt64) return indices.values<int64_t>();
  return WideIndices(indices, s.Scratch<int64_t>(indices.size()));
}

void StoreIndices(const int64_t* values, Tensor& tensor) {
  Dispatch<kIndices | Types(DType::kInt16)>(tensor.dtype(), [&]<typename T>() {
    for (T& element : tensor.values<T>()) element = static_cast<T>(*values++);
  });
}

void RequireIndicesBelow(int64_t limit, std::span<const int64_t> values, const char* name,
                         const Shape& shape) {
  const auto bad = std::ranges::find_if(values, [&](int64_t i) { return !IsBelow(i, limit); });
  if (bad == values.end()) return;
  Fail(Code::kInvalidArgument, name, Subscript(shape, bad - values.begin()), " = ", *bad,
       " is not in [0, ", limit, ")");
}

bool IgnoresBadIndices(const Attrs& attrs) {
  const AttrValue* attr = attrs.Find("bad_indices_policy");
  if (attr == nullptr) return false;
  const std::string& policy = attr->String();
  Require(policy.empty() || policy == "DEFAULT" || policy == "ERROR" || policy == "IGNORE",
          "bad_indices_policy must be DEFAULT, ERROR or IGNORE, not '", policy, "'");
  return policy == "IGNORE";
}

void FlattenIndices(const Tensor& indices, int depth, const Shape& shape, bool ignore_bad,
                    std::span<int64_t> rows) {
  const Dim* limits = shape.begin();
  Dispatch<kIndices | Types(DType::kInt16, DType::kUint16)>(indices.dtype(), [&]<typename T>() {
    const T* index = indices.data<T>();
    for (int64_t& row : rows) {
      int64_t flat = 0;
      bool fits = true;
      for (int axis = 0; axis < depth; ++axis, ++index) {
        fits &= IsBelow(*index, limits[axis]);
        flat = (flat * limits[axis]) + *index;
      }
      row = fits ? flat : -1;
    }
  });
  const auto bad = ignore_bad ? rows.end() : std::ranges::find(rows, -1);
  if (bad == rows.end()) return;
  const int64_t position = bad - rows.begin();
  const Shape batch = indices.rank() > 1 ? indices.shape().Sub(0, -1) : indices.shape();
  Fail(Code::kInvalidArgument, "indices", Subscript(batch, position), " = ",
       indices.Slice(position * depth, {depth}).ToInts(), " does not index into shape ", shape);
}

void InspectVariable(const Step& s, DType dtype, FunctionRef<void(const Tensor&)> read) {
  const Variable& variable = VariableAt(s, 0, dtype);
  RequireExists(variable);
  variable.Inspect([&](const Tensor& value) {
    RequireHeldDType(value, dtype);
    read(value);
  });
}

void UpdateVariable(Step& s, DType dtype, FunctionRef<void(Tensor&)> write) {
  VariableToUpdate(s, 0, dtype, Code::kNotFound).Update([&](Tensor& value) {
    RequireHeldDType(value, dtype);
    write(value);
  });
  ForwardReference(s);
}

void UpdateCopyOfInput(Step& s, FunctionRef<void(Tensor&)> write) {
  Tensor value = s.Take(0);
  if (!value.is_exclusive()) value = value.Clone();
  write(value);
  s.SetOutput(0, std::move(value));
}

}  // namespace tenon
