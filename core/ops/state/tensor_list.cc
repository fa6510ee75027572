#include "core/ops/state/tensor_list.h"

#include "core/graph/shape_context.h"

namespace tenon {

ObjectRef TensorList::Plus(const Differentiable& other) const {
  const auto& right = static_cast<const TensorList&>(other);
  right.RequireDType(dtype);
  Require(size() == right.size(), "cannot add lists of ", size(), " and ", right.size(),
          " elements");
  auto sum = std::make_shared<TensorList>(
      dtype, ShapeContext::Merge(element_shape, right.element_shape, "the lists' element shapes"));
  sum->items.reserve(items.size());
  for (int64_t i = 0; i < size(); ++i) {
    const Tensor& a = items[i];
    const Tensor& b = right.items[i];
    if (a && b) {
      sum->items.push_back(AddTensors(a, b));
    } else {
      sum->items.push_back(a ? a : b);
    }
  }
  return sum;
}

ObjectRef TensorList::ZerosLike() const {
  auto zeros = std::make_shared<TensorList>(*this);
  for (Tensor& item : zeros->items) {
    if (item) item = ZerosLikeTensor(item);
  }
  return zeros;
}

void TensorList::RequireFits(const Tensor& item) const {
  RequireDType(item.dtype());
  Require(element_shape.IsCompatibleWith(item.shape()), "the list's elements have shape ",
          element_shape, ", but the new one has shape ", item.shape());
}

void TensorList::SetItems(std::vector<Tensor> pieces) {
  items.assign(std::make_move_iterator(pieces.begin()), std::make_move_iterator(pieces.end()));
}

void TensorList::PushBack(Tensor item) {
  RequireFits(item);
  Require(max_size == -1 || size() < max_size, "the list is full, with ", size(), " elements");
  items.push_back(std::move(item));
}

}  // namespace tenon
