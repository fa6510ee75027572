#include "core/ops/state/tensor_array.h"

#include "core/graph/shape_context.h"
#include "core/ops/state/variant_math.h"

namespace tenon {

std::unique_lock<std::mutex> TensorArray::LockOpen() {
  std::unique_lock lock(mutex_);
  if (closed_) Fail(Code::kNotFound, "the tensor array has been closed");
  return lock;
}

void TensorArray::RequireDType(DType dtype) const {
  Require(dtype == options_.dtype, "the tensor array holds ", options_.dtype, ", but is used as ",
          dtype);
}

int64_t TensorArray::Size() {
  const auto lock = LockOpen();
  return static_cast<int64_t>(items_.size());
}

void TensorArray::RefineShape(const Shape& shape) {
  const auto lock = LockOpen();
  options_.element_shape = ShapeContext::Merge(options_.element_shape, shape, "the element shapes");
}

Tensor TensorArray::Read(int64_t index) {
  const auto lock = LockOpen();
  Require(index >= 0 && index < items_.size(), "cannot read element ", index, " of ",
          items_.size());
  Item& item = items_[index];
  Require(!item.read || !options_.clear_after_read, "element ", index,
          " was cleared when it was first read; set clear_after_read to false to read it twice");
  if (!item.value) {
    const Shape shape = item.written ? item.value.shape() : options_.element_shape;
    Require(shape.is_fully_known(), "element ", index, " was never written, and its shape ", shape,
            " is not known well enough to read zeros");
    item.value = Tensor::Zeros(options_.dtype, shape);
  }
  item.read = true;
  Tensor value = item.value;
  if (options_.clear_after_read) item.value.DropData();
  return value;
}

void TensorArray::Write(int64_t index, Tensor value) {
  const auto lock = LockOpen();
  RequireDType(value.dtype());
  Require(index >= 0 && (options_.may_grow || index < items_.size()), "cannot write element ",
          index, " of ", items_.size());
  Require(options_.element_shape.IsCompatibleWith(value.shape()), "the elements have shape ",
          options_.element_shape, ", but the value for element ", index, " has shape ",
          value.shape());
  if (options_.identical_shapes) options_.element_shape = value.shape();
  if (index >= items_.size()) items_.resize(index + 1);
  Item& item = items_[index];
  Require(!item.read, "cannot write element ", index, ", which has already been read");
  if (item.written) {
    Require(options_.is_gradient, "cannot write element ", index, " twice");
    Require(item.value.shape() == value.shape(), "element ", index, " has shape ",
            item.value.shape(), ", but its gradient has shape ", value.shape());
    has_sums_ |= static_cast<bool>(item.value);
  }
  item.value = item.value ? AddTensors(item.value, value) : std::move(value);
  item.written = true;
}

void TensorArray::WritePieces(std::vector<Tensor> pieces) {
  const auto count = static_cast<int64_t>(pieces.size());
  {
    const auto lock = LockOpen();
    Require(count == items_.size() || (options_.may_grow && count > items_.size()), "got ", count,
            " lengths for an array of ", items_.size(), " elements");
    num_pieces_ = count;
  }
  for (int64_t i = 0; i < count; ++i) Write(i, std::move(pieces[i]));
}

std::vector<Tensor> TensorArray::ReadPieces() {
  std::vector<Tensor> pieces;
  {
    const auto lock = LockOpen();
    pieces.resize(options_.is_gradient && num_pieces_ >= 0 ? num_pieces_ : items_.size());
  }
  for (int64_t i = 0; i < pieces.size(); ++i) pieces[i] = Read(i);
  return pieces;
}

ObjectRef TensorArray::Gradient(const std::string& source, const Shape& prefix) {
  const auto lock = LockOpen();
  Require(!has_sums_, "an array that added up several writes to one element has no gradient");
  options_.may_grow = false;
  ObjectRef& known = gradients_[source];
  if (known != nullptr) return known;
  const Options options{.dtype = options_.dtype,
                        .element_shape = Concat(prefix, options_.element_shape),
                        .identical_shapes = options_.identical_shapes,
                        .is_gradient = true};
  auto gradient = std::make_shared<TensorArray>(options, items_.size());
  gradient->num_pieces_ = num_pieces_;
  for (int64_t i = 0; i < items_.size(); ++i) {
    if (!items_[i].written) continue;
    gradient->items_[i].value.SetLayout(options.dtype, Concat(prefix, items_[i].value.shape()));
    gradient->items_[i].written = true;
  }
  return known = std::move(gradient);
}

void TensorArray::Close() {
  const auto lock = LockOpen();
  items_.clear();
  closed_ = true;
}

}  // namespace tenon
