#pragma once

#include "core/base/tensor.h"

namespace tenon {
namespace dispatch_internal {

template <TypeSet kRemaining, typename F, typename T, typename... Rest>
[[gnu::always_inline]] inline decltype(auto) Select(DType dtype, F& body) {
  constexpr TypeSet kOthers = kRemaining & ~Types(kDTypeOf<T>);
  if constexpr (kOthers == 0) {
    return body.template operator()<T>();
  } else {
    if constexpr (kOthers != kRemaining) {
      if (dtype == kDTypeOf<T>) return body.template operator()<T>();
    }
    return Select<kOthers, F, Rest...>(dtype, body);
  }
}

}  // namespace dispatch_internal

// Calls `body.operator()<T>()` with the element type of `dtype`, instantiating it for `kTypes`
// only. Any other dtype is UNIMPLEMENTED.
//
//   Dispatch<kFloats>(dtype, [&]<typename T>() { Scale(tensor.data<T>()); });
template <TypeSet kTypes, typename F>
decltype(auto) Dispatch(DType dtype, F&& body) {
  if (!Contains(kTypes, dtype)) Fail(Code::kUnimplemented, "dtype ", dtype, " is not supported");
  return dispatch_internal::Select<kTypes, F, float, int32_t, int64_t, double, bool, TString,
                                   uint8_t, int8_t, int16_t, uint16_t, uint32_t, uint64_t, Half,
                                   BFloat16, Complex64, Complex128>(dtype, body);
}

// Reads an int32 or int64 tensor as int64, so that index dtypes do not multiply instantiations.
class Indices {
 public:
  explicit Indices(const Tensor& tensor)
      : data_(tensor.data()), size_(tensor.size()), wide_(tensor.dtype() == DType::kInt64) {
    Require(Contains(kIndices, tensor.dtype()), "indices must be int32 or int64, not ",
            tensor.dtype());
  }

  int64_t size() const { return size_; }
  int64_t operator[](int64_t i) const {
    return wide_ ? static_cast<const int64_t*>(data_)[i] : static_cast<const int32_t*>(data_)[i];
  }

 private:
  const void* data_;
  int64_t size_;
  bool wide_;
};

}  // namespace tenon
