#pragma once

#include <vector>

#include "core/ops/state/charged_vector.h"
#include "core/ops/state/variant_math.h"

namespace tenon {

// A list that a variant holds. It has value semantics: change it only as its one owner.
struct TensorList final : Differentiable {
  static constexpr std::string_view kKind = "tensor list";

  TensorList(DType dtype, Shape element_shape)
      : dtype(dtype), element_shape(std::move(element_shape)) {}

  std::string_view kind() const override { return kKind; }
  ObjectRef Plus(const Differentiable& other) const override;
  ObjectRef ZerosLike() const override;

  int64_t size() const { return static_cast<int64_t>(items.size()); }
  void RequireDType(DType expected) const {
    Require(dtype == expected, "the list holds ", dtype, ", but is used as ", expected);
  }
  void RequireIndex(int64_t index) const {
    Require(index >= 0 && index < size(), "index ", index, " is outside a list of ", size(),
            " elements");
  }
  // Throws unless the list may hold `item`.
  void RequireFits(const Tensor& item) const;
  void PushBack(Tensor item);
  void SetItems(std::vector<Tensor> pieces);

  DType dtype;
  Shape element_shape;
  int64_t max_size = -1;        // Or no limit.
  ChargedVector<Tensor> items;  // An empty Tensor was never set, and reads as zeros.
};

}  // namespace tenon
