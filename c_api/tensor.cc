#include <climits>
#include <cstdint>

#include "c_api/handles.h"
#include "core/base/memory.h"
#include "core/ops/state/session_tensors.h"
#include "google/protobuf/unknown_field_set.h"

using namespace tenon;
using namespace tenon::c_api;

DType tenon::c_api::ToDType(TF_DataType type) {
  Require(type > 0 && type < kNumDTypes, static_cast<int>(type), " is not a data type");
  return static_cast<DType>(type);
}

Shape tenon::c_api::ToShape(const int64_t* dims, int num_dims) {
  const Shape shape(Array(dims, num_dims, "dimensions"));
  Require(std::ranges::all_of(shape, [](Dim dim) { return dim >= 0; }), "the shape ", shape.dims(),
          " has a negative dimension");
  return shape;
}

namespace {

bool IsAligned(const void* data, size_t alignment) {
  return reinterpret_cast<uintptr_t>(data) % alignment == 0;
}

TF_Tensor* NewTensor(Tensor tensor, size_t length) {
  auto* handle = new TF_Tensor(std::move(tensor));
  handle->spare_bytes = length - std::min(length, handle->impl.bytes());
  return handle;
}

// A client feeds a session's tensor handle directly as a serialised ResourceHandleProto.
Tensor ParseSessionHandle(const void* data, size_t length) {
  constexpr int kContainerField = 2;
  constexpr int kNameField = 3;
  google::protobuf::UnknownFieldSet fields;
  Require(
      data != nullptr && length <= INT_MAX && fields.ParseFromArray(data, static_cast<int>(length)),
      "the data is not a ResourceHandleProto");
  std::map<int, std::string> texts;
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.type() == field.TYPE_LENGTH_DELIMITED)
      texts[field.number()] = field.length_delimited();
  }
  Require(texts[kContainerField] == "TensorHandle", "only the library can make other resources");
  return Tensor::Holding(DType::kResource, std::make_shared<SessionHandle>(texts[kNameField]));
}

// Clients may write as many bytes as they asked for, even if the shape needs fewer.
Tensor AllocateAtLeast(DType dtype, const Shape& shape, size_t length) {
  const size_t needed = Tensor::Borrow(dtype, shape, nullptr).bytes();
  Require(length >= needed || !IsPlain(dtype), "the length is too short for the shape");
  if (length <= needed) return {dtype, shape};
  return Tensor(dtype, {static_cast<Dim>((length - 1) / SizeOf(dtype) + 1)}).Slice(0, shape);
}

}  // namespace

size_t TF_DataTypeSize(TF_DataType type) {
  const DType dtype = type < kNumDTypes ? DTypeFromNumber(type) : DType::kInvalid;
  return IsPlain(dtype) ? SizeOf(dtype) : 0;
}

const char* TN_DataTypeName(TF_DataType type) { return NameOf(DTypeFromNumber(type)).data(); }

TF_Tensor* TF_NewTensor(TF_DataType type, const int64_t* dims, int num_dims, void* data,
                        size_t length, void (*deallocator)(void*, size_t, void*), void* context) {
  bool adopted = false;
  TF_Tensor* tensor = Guard(nullptr, [&] {
    const DType dtype = ToDType(type);
    if (dtype == DType::kResource && num_dims == 0) {
      return NewTensor(ParseSessionHandle(data, length), 0);
    }
    Require(IsPlain(dtype) || dtype == DType::kString, "only the library can make a ", dtype);
    const Tensor view = Tensor::Borrow(dtype, ToShape(dims, num_dims), data);
    Require(view && length >= view.bytes(), "the data is too short for the shape");
    if (!IsAligned(data, std::min<size_t>(SizeOf(dtype), alignof(double)))) {
      Require(IsPlain(dtype), "string cells must be aligned");
      return NewTensor(view.Clone(), 0);
    }
    Tensor owner = Tensor::Adopt(dtype, view.shape(), data, length, deallocator, context);
    adopted = true;
    return NewTensor(std::move(owner), length);
  });
  if (!adopted && deallocator != nullptr) deallocator(data, length, context);
  return tensor;
}

TF_Tensor* TF_AllocateTensor(TF_DataType type, const int64_t* dims, int num_dims, size_t length) {
  return Guard(nullptr, [&] {
    return NewTensor(AllocateAtLeast(ToDType(type), ToShape(dims, num_dims), length), length);
  });
}

void TF_DeleteTensor(TF_Tensor* tensor) { delete tensor; }

TF_DataType TF_TensorType(const TF_Tensor* tensor) { return Wrap(tensor->impl.dtype()); }

int TF_NumDims(const TF_Tensor* tensor) { return tensor->impl.rank(); }

int64_t TF_Dim(const TF_Tensor* tensor, int index) {
  return index >= 0 && index < tensor->impl.rank() ? tensor->impl.shape()[index] : -1;
}

int64_t TF_TensorElementCount(const TF_Tensor* tensor) { return tensor->impl.size(); }

size_t TF_TensorByteSize(const TF_Tensor* tensor) {
  return tensor->impl.bytes() + tensor->spare_bytes;
}

void* TF_TensorData(const TF_Tensor* tensor) { return const_cast<std::byte*>(tensor->impl.data()); }

size_t TF_TensorDefaultAlignment() { return kAlignment; }

bool TF_TensorIsAligned(const TF_Tensor* tensor) {
  return IsAligned(tensor->impl.data(), kAlignment);
}

TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor) {
  return tensor->impl.is_exclusive() ? tensor : nullptr;
}

void TF_SetShape(TF_Tensor* tensor, const int64_t* dims, int num_dims) {
  Guard(nullptr, [&] {
    const size_t length = TF_TensorByteSize(tensor);
    const Tensor layout = Tensor::Borrow(tensor->impl.dtype(), ToShape(dims, num_dims), nullptr);
    // Spare bytes are not initialised, so they cannot become strings.
    Require(layout.bytes() <= (IsPlain(layout.dtype()) ? length : tensor->impl.bytes()),
            "the shape needs more elements");
    tensor->impl.SetLayout(layout.dtype(), layout.shape());
    tensor->spare_bytes = length - layout.bytes();
  });
}

void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType type, TF_Tensor* to,
                          const int64_t* dims, int num_dims, TF_Status* status) {
  Guard(status, [&] {
    const Tensor& source = NotNull(from, "the source tensor")->impl;
    *NotNull(to, "the destination tensor") =
        TF_Tensor(source.Bitcast(ToDType(type), ToShape(dims, num_dims)));
  });
}
