// DLPack: the layout that array libraries agree on for lending tensors to each other.

#include <array>

#include "c_api/eager_handles.h"
#include "c_api/handles.h"
#include "core/device_ops/device_ops.h"

using namespace tenon;
using namespace tenon::c_api;

namespace {

constexpr int32_t kCpuDevice = 1;

enum class Kind : uint8_t { kInt = 0, kUint = 1, kFloat = 2, kBFloat = 4, kComplex = 5, kBool = 6 };

// Laid out as DLManagedTensor.
struct Managed {
  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t rank;
  Kind kind;
  uint8_t bits;
  uint16_t lanes;
  int64_t* dims;
  int64_t* strides;  // In elements. Null for a compact, row-major tensor.
  uint64_t byte_offset;
  void* owner;
  void (*deleter)(Managed*);
};

struct Exported {
  Tensor tensor;
  std::vector<int64_t> strides;
  Managed managed = {};
};

struct Mapping {
  DType dtype;
  Kind kind;
};

constexpr auto kMappings = std::to_array<Mapping>({
    {DType::kInt8, Kind::kInt},
    {DType::kInt16, Kind::kInt},
    {DType::kInt32, Kind::kInt},
    {DType::kInt64, Kind::kInt},
    {DType::kUint8, Kind::kUint},
    {DType::kUint16, Kind::kUint},
    {DType::kUint32, Kind::kUint},
    {DType::kUint64, Kind::kUint},
    {DType::kHalf, Kind::kFloat},
    {DType::kFloat, Kind::kFloat},
    {DType::kDouble, Kind::kFloat},
    {DType::kBFloat16, Kind::kBFloat},
    {DType::kComplex64, Kind::kComplex},
    {DType::kComplex128, Kind::kComplex},
    {DType::kBool, Kind::kBool},
});

std::vector<int64_t> CompactStrides(const Shape& shape) {
  std::vector<int64_t> strides(shape.rank(), 1);
  if (shape.num_elements() == 0) return strides;
  for (int axis = shape.rank() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return strides;
}

// The stride of an axis of length one means nothing, nor does any of an empty tensor.
bool IsCompact(const Shape& shape, const int64_t* strides) {
  if (strides == nullptr || shape.num_elements() == 0) return true;
  const std::vector<int64_t> compact = CompactStrides(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != compact[axis]) return false;
  }
  return true;
}

Tensor BorrowElements(const Managed& managed) {
  Require(managed.device_type == kCpuDevice, "the DLPack tensor is on a device of type ",
          managed.device_type, ", not on the CPU");
  const auto mapping = std::ranges::find_if(kMappings, [&](const Mapping& each) {
    return each.kind == managed.kind && SizeOf(each.dtype) * 8 == managed.bits;
  });
  Require(mapping != kMappings.end() && managed.lanes == 1, "no dtype matches DLPack's code ",
          static_cast<int>(managed.kind), " with ", managed.bits, " bits and ", managed.lanes,
          " lanes");
  const Shape shape = ToShape(managed.dims, managed.rank);
  Require(IsCompact(shape, managed.strides), "the DLPack tensor is not compact and row-major");
  Require(managed.data != nullptr || shape.num_elements() == 0, "the DLPack tensor has no data");
  const auto* data = static_cast<const std::byte*>(managed.data);
  return Tensor::Borrow(mapping->dtype, shape,
                        data != nullptr ? data + managed.byte_offset : nullptr);
}

}  // namespace

void* TFE_HandleToDLPack(TFE_TensorHandle* handle, TF_Status* status) {
  return Guard(status, [&]() -> void* {
    const Tensor& source = NotNull(handle, "the tensor handle")->impl.tensor;
    const auto mapping = std::ranges::find(kMappings, source.dtype(), &Mapping::dtype);
    Require(mapping != kMappings.end(), "DLPack has no type for ", source.dtype());
    auto* exported = new Exported{device::OnHost(source), CompactStrides(source.shape())};
    Tensor& tensor = exported->tensor;
    exported->managed = {
        .data = tensor.data(),
        .device_type = kCpuDevice,
        .device_id = 0,
        .rank = tensor.rank(),
        .kind = mapping->kind,
        .bits = static_cast<uint8_t>(SizeOf(tensor.dtype()) * 8),
        .lanes = 1,
        .dims = const_cast<int64_t*>(tensor.shape().begin()),
        .strides = exported->strides.data(),
        .byte_offset = 0,
        .owner = exported,
        .deleter = [](Managed* managed) { delete static_cast<Exported*>(managed->owner); }};
    return &exported->managed;
  });
}

TFE_TensorHandle* TFE_HandleFromDLPack(void* managed, TF_Status* status, TFE_Context* /*context*/) {
  return Guard(status, [&] {
    const Tensor view = BorrowElements(*static_cast<Managed*>(NotNull(managed, "the tensor")));
    const auto release = [](void*, size_t, void* owner) { TFE_CallDLManagedTensorDeleter(owner); };
    if (reinterpret_cast<uintptr_t>(view.data()) % std::min<size_t>(SizeOf(view.dtype()), 8) == 0) {
      return TN_NewTensorHandleOver(Wrap(view.dtype()), view.shape().begin(), view.rank(),
                                    view.data(), view.bytes(), release, managed, status);
    }
    TFE_TensorHandle* copy = NewHandle(view.Clone());
    TFE_CallDLManagedTensorDeleter(managed);
    return copy;
  });
}

void TFE_CallDLManagedTensorDeleter(void* managed) {
  auto* tensor = static_cast<Managed*>(managed);
  if (tensor != nullptr && tensor->deleter != nullptr) tensor->deleter(tensor);
}
