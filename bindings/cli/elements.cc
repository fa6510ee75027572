#include "bindings/cli/elements.h"

#include <cmath>
#include <eigen3/Eigen/Core>
#include <limits>
#include <utility>

#include "bindings/cli/support.h"

namespace tenon::cli {
namespace {

template <typename T>
constexpr bool kIsComplex = requires(T value) { value.imag(); };

// Calls `body` with a typed pointer to the element.
template <typename Body>
auto WithElement(const TF_Tensor* tensor, int64_t index, Body body) {
  const auto as = [&]<typename T>(T) {
    return body(static_cast<T*>(TF_TensorData(tensor)) + index);
  };
  // clang-format off
  switch (TF_TensorType(tensor)) {
    case TF_BOOL: return as(bool());
    case TF_INT8: case TF_QINT8: return as(int8_t());
    case TF_INT16: case TF_QINT16: return as(int16_t());
    case TF_INT32: case TF_QINT32: return as(int32_t());
    case TF_INT64: return as(int64_t());
    case TF_UINT8: case TF_QUINT8: return as(uint8_t());
    case TF_UINT16: case TF_QUINT16: return as(uint16_t());
    case TF_UINT32: return as(uint32_t());
    case TF_UINT64: return as(uint64_t());
    case TF_HALF: return as(Eigen::half());
    case TF_BFLOAT16: return as(Eigen::bfloat16());
    case TF_FLOAT: return as(float());
    case TF_DOUBLE: return as(double());
    case TF_COMPLEX64: return as(std::complex<float>());
    case TF_COMPLEX128: return as(std::complex<double>());
    case TF_STRING: return as(TF_TString());
    default: Fail("the command cannot read or write ", TN_DataTypeName(TF_TensorType(tensor)));
  }
  // clang-format on
}

template <typename T>
Element Load(const T* element) {
  if constexpr (std::is_same_v<T, TF_TString>) {
    return std::string(TF_TString_GetDataPointer(element), TF_TString_GetSize(element));
  } else if constexpr (std::is_same_v<T, bool> || std::is_floating_point_v<T>) {
    return *element;
  } else if constexpr (std::is_integral_v<T>) {
    return std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>{*element};
  } else if constexpr (kIsComplex<T>) {
    return std::complex<double>(*element);
  } else {
    return static_cast<float>(*element);
  }
}

template <typename T, typename From>
bool FitsInteger(From value) {
  if constexpr (std::is_same_v<T, bool> || std::is_same_v<From, bool>) {
    return value == From{0} || value == From{1};
  } else if constexpr (std::is_integral_v<From>) {
    return std::in_range<T>(value);
  } else {
    return std::trunc(value) == value &&
           value >= static_cast<From>(std::numeric_limits<T>::min()) &&
           value < std::ldexp(From{1}, std::numeric_limits<T>::digits);
  }
}

// Returns false if the value does not fit.
template <typename T, typename From>
bool Store(T* element, const From& value) {
  constexpr bool kToString = std::is_same_v<T, TF_TString>;
  constexpr bool kFromString = std::is_same_v<From, std::string>;
  if constexpr (kToString && kFromString) {
    TF_TString_Copy(element, value.data(), value.size());
  } else if constexpr (kToString || kFromString || (kIsComplex<From> && !kIsComplex<T>)) {
    return false;
  } else if constexpr (std::is_integral_v<T>) {
    if (!FitsInteger<T>(value)) return false;
    *element = static_cast<T>(value);
  } else if constexpr (kIsComplex<From> || std::is_floating_point_v<T>) {
    *element = static_cast<T>(value);
  } else {
    *element = T(static_cast<double>(value));
  }
  return true;
}

}  // namespace

int64_t ElementCount(const Dims& dims) {
  int64_t count = 1;
  for (const int64_t dim : dims) {
    if (dim < 0) Fail("a dimension cannot be ", dim);
    if (__builtin_mul_overflow(count, dim, &count)) Fail("the shape has too many elements");
  }
  return count;
}

Owned<TF_Tensor> Allocate(TF_DataType type, const Dims& dims) {
  const int rank = static_cast<int>(dims.size());
  const size_t width = type == TF_STRING ? sizeof(TF_TString) : TF_DataTypeSize(type);
  Owned<TF_Tensor> tensor(TF_AllocateTensor(type, dims.data(), rank, ElementCount(dims) * width));
  if (tensor == nullptr) Fail("cannot allocate ", Describe(type, dims.data(), rank));
  return tensor;
}

Dims DimsOf(const TF_Tensor* tensor) {
  Dims dims;
  for (int i = 0; i < TF_NumDims(tensor); ++i) dims.push_back(TF_Dim(tensor, i));
  return dims;
}

std::string Describe(TF_DataType type, const int64_t* dims, int rank) {
  std::vector<std::string> sizes;
  for (int i = 0; i < rank; ++i) sizes.push_back(dims[i] < 0 ? "?" : std::to_string(dims[i]));
  return Concat(TN_DataTypeName(type), "[", rank < 0 ? "..." : Join(sizes, ","), "]");
}

std::string Describe(const TF_Tensor* tensor) {
  return Describe(TF_TensorType(tensor), DimsOf(tensor).data(), TF_NumDims(tensor));
}

Element GetElement(const TF_Tensor* tensor, int64_t index) {
  return WithElement(tensor, index, [](const auto* element) { return Load(element); });
}

void SetElement(TF_Tensor* tensor, int64_t index, const Element& value) {
  const bool fits = WithElement(tensor, index, [&](auto* element) {
    return std::visit([&](const auto& typed) { return Store(element, typed); }, value);
  });
  if (fits) return;
  const std::string found =
      std::holds_alternative<std::string>(value)
          ? "a string"
          : std::visit([](const auto& typed) { return Concat(std::boolalpha, typed); }, value);
  Fail("expected ", TN_DataTypeName(TF_TensorType(tensor)), ", but element ", index, " is ", found);
}

Owned<TF_Tensor> Convert(Owned<TF_Tensor> tensor, TF_DataType type) {
  if (TF_TensorType(tensor.get()) == type) return tensor;
  Owned<TF_Tensor> converted = Allocate(type, DimsOf(tensor.get()));
  for (int64_t i = 0; i < TF_TensorElementCount(tensor.get()); ++i) {
    SetElement(converted.get(), i, GetElement(tensor.get(), i));
  }
  return converted;
}

}  // namespace tenon::cli
