// Statuses, buffers, strings and tensors.

#include <array>
#include <cerrno>
#include <cstring>
#include <map>

#include "tests/c_api/support.h"

namespace tenon::testing {
namespace {

void CountCall(void*, size_t, void* count) { ++*static_cast<int*>(count); }

TEST_CASE("A status holds a code, a message and payloads") {
  const Status status;
  CHECK(std::string(TF_Message(status)).empty());
  TF_SetPayload(status, "dropped", "since the status is OK");
  TF_SetStatus(status, TF_ABORTED, "why");
  TF_SetPayload(status, "key", "value");
  status.CheckFails(TF_ABORTED, {"why"});

  using Payloads = std::map<std::string, std::string>;
  Payloads payloads;
  TF_ForEachPayload(
      status,
      [](const char* key, const char* value, void* out) {
        (*static_cast<Payloads*>(out))[key] = value;
      },
      &payloads);
  CHECK(payloads == Payloads{{"key", "value"}});

  TF_SetStatusFromIOError(status, ENOENT, "some/file");
  status.CheckFails(TF_NOT_FOUND, {"some/file", "No such file"});
  TF_SetStatus(status, TF_OK, "ignored");
  CHECK(std::string(TF_Message(status)).empty());
}

TEST_CASE("Delete functions accept NULL") {
  const Status status;
  TF_SetStatus(status, TF_UNKNOWN, "stale");
  TF_DeleteStatus(nullptr);
  TF_DeleteBuffer(nullptr);
  TF_DeleteTensor(nullptr);
  TF_DeleteGraph(nullptr);
  TF_DeleteSessionOptions(nullptr);
  TF_DeleteImportGraphDefOptions(nullptr);
  TF_DeleteImportGraphDefResults(nullptr);
  TF_DeleteSession(nullptr, status);
  status.RequireOk();
}

TEST_CASE("A buffer copies its string, and calls a client's deallocator") {
  std::string text("a\0b", 3);
  const Owned<TF_Buffer> copy(TF_NewBufferFromString(text.data(), text.size()));
  text[0] = 'z';
  CHECK(TextOf(copy.get()) == std::string("a\0b", 3));
  CHECK(TF_GetBuffer(copy.get()).length == 3);

  TF_Buffer* filled = TF_NewBuffer();
  *filled = {text.data(), 2,
             [](void* data, size_t length) { static_cast<char*>(data)[length] = '!'; }};
  TF_DeleteBuffer(filled);
  CHECK(text[2] == '!');
}

TEST_CASE("String cells have libtensorflow's layout") {
  STATIC_REQUIRE(sizeof(TF_TString) == 24);
  const std::string text(23, 'x');
  TF_TString cell;
  TF_StringInit(&cell);
  TF_StringCopy(&cell, text.data(), 22);
  CHECK(cell.u.raw.raw[0] == 22 << 2);
  TF_StringCopy(&cell, text.data(), 23);
  CHECK(cell.u.large.size == (23 << 2 | TF_TSTR_LARGE));
  CHECK(TF_StringGetCapacity(&cell) >= 23);
  CHECK(TextOf(cell) == text);
  TF_StringAssignView(&cell, text.data(), 5);
  CHECK(TF_StringGetType(&cell) == TF_TSTR_VIEW);
  CHECK(TF_StringGetDataPointer(&cell) == text.data());

  std::array<TF_TString, 2> block = {};
  block[0].u.offset = {3 << 2 | TF_TSTR_OFFSET, sizeof(TF_TString), 0};
  std::memcpy(&block[1], "abc", 3);
  CHECK(TextOf(block[0]) == "abc");
}

TEST_CASE("The inline string helpers agree with std::string") {
  TF_TString cell;
  TF_TString other;
  TF_TString_Init(&cell);
  TF_TString_Init(&other);
  TF_TString_AssignView(&cell, "abc", 3);
  TF_TString_GetMutableDataPointer(&cell)[0] = 'A';
  std::string model = "Abc";
  for (int i = 0; i < 6; ++i) {
    TF_TString_Append(&cell, &cell);
    model += model;
    REQUIRE(TextOf(cell) == model);
  }
  for (const size_t size : {100, 300, 23, 22, 0, 40}) {
    TF_TString_Resize(&cell, size, '.');
    model.resize(size, '.');
    REQUIRE(TextOf(cell) == model);
  }
  TF_TString_ReserveAmortized(&cell, 1000);
  CHECK(TF_TString_GetCapacity(&cell) >= 1000);
  TF_TString_Assign(&other, &cell);
  CHECK(TextOf(other) == model);
  const char* block = TF_TString_GetDataPointer(&cell);
  TF_TString_Move(&other, &cell);
  CHECK(TF_TString_GetDataPointer(&other) == block);
  CHECK(TextOf(cell).empty());
  TF_TString_Dealloc(&other);
}

TEST_CASE("TF_NewTensor calls the deallocator exactly once") {
  alignas(64) std::array<char, 32> bytes = {};
  const int64_t dim = 4;
  int calls = 0;
  const auto make = [&](TF_DataType type, char* data, size_t length) {
    return Owned<TF_Tensor>(TF_NewTensor(type, &dim, 1, data, length, CountCall, &calls));
  };
  SECTION("aligned memory is used where it lies") {
    const Owned<TF_Tensor> tensor = make(TF_FLOAT, &bytes[4], 16);
    CHECK(TF_TensorData(tensor.get()) == &bytes[4]);
    CHECK(TF_TensorMaybeMove(tensor.get()) == nullptr);
    CHECK(calls == 0);
  }
  SECTION("other memory is copied") {
    const Owned<TF_Tensor> tensor = make(TF_FLOAT, &bytes[1], 16);
    CHECK(TF_TensorIsAligned(tensor.get()));
    CHECK(calls == 1);
  }
  SECTION("too short") { CHECK(make(TF_FLOAT, bytes.data(), 15) == nullptr); }
  SECTION("no data") { CHECK(make(TF_FLOAT, nullptr, 16) == nullptr); }
  SECTION("not a type") { CHECK(make(static_cast<TF_DataType>(99), bytes.data(), 16) == nullptr); }
  CHECK(calls == 1);
}

TEST_CASE("A string tensor is never copied, and deleting it leaves its cells empty") {
  std::array<TF_TString, 1> cells = {};
  TF_Tensor* tensor =
      TF_NewTensor(TF_STRING, nullptr, 0, cells.data(), sizeof cells, nullptr, nullptr);
  REQUIRE(TF_TensorData(tensor) == cells.data());
  TF_StringCopy(cells.data(), std::string(100, 'x').data(), 100);
  TF_DeleteTensor(tensor);
  CHECK(TextOf(cells[0]).empty());
}

TEST_CASE("TF_AllocateTensor") {
  const Dims dims = {2, 3};
  const Owned<TF_Tensor> strings(
      TF_AllocateTensor(TF_STRING, dims.data(), 2, 6 * sizeof(TF_TString)));
  CHECK(TextOf(static_cast<TF_TString*>(TF_TensorData(strings.get()))[5]).empty());
  CHECK(TF_DataTypeSize(TF_STRING) == 0);
  CHECK(TF_DataTypeSize(TF_COMPLEX128) == 16);

  const Owned<TF_Tensor> roomy(TF_AllocateTensor(TF_INT32, dims.data(), 2, 100));
  CHECK(TF_TensorByteSize(roomy.get()) == 100);
  CHECK(TF_TensorElementCount(roomy.get()) == 6);
  CHECK(TF_TensorMaybeMove(roomy.get()) == roomy.get());
  CHECK(Dims{TF_Dim(roomy.get(), -1), TF_Dim(roomy.get(), 1), TF_Dim(roomy.get(), 2)} ==
        Dims{-1, 3, -1});

  CHECK(TF_AllocateTensor(TF_INT32, dims.data(), 2, 23) == nullptr);
  CHECK(TF_AllocateTensor(TF_INT32, dims.data(), 2, SIZE_MAX) == nullptr);
  CHECK(TF_AllocateTensor(TF_INT32, dims.data(), -1, 24) == nullptr);
  CHECK(TF_AllocateTensor(TF_INT32, Dims{-2, -3}.data(), 2, 24) == nullptr);
  CHECK(TF_AllocateTensor(TF_INT32, Dims{1LL << 40, 1LL << 40}.data(), 2, 0) == nullptr);
}

TEST_CASE("Tensors can change shape and type, but never grow") {
  const Status status;
  const Owned<TF_Tensor> tensor = FloatTensor({4}, {1, 2, 3, 4});
  TF_SetShape(tensor.get(), Dims{2, 2}.data(), 2);
  TF_SetShape(tensor.get(), Dims{5}.data(), 1);
  CHECK(TF_NumDims(tensor.get()) == 2);

  const Owned<TF_Tensor> cast = FloatTensor({}, {0});
  TF_TensorBitcastFrom(tensor.get(), TF_INT64, cast.get(), Dims{2}.data(), 1, status);
  status.RequireOk();
  CHECK(TF_TensorData(cast.get()) == TF_TensorData(tensor.get()));
  CHECK(TF_TensorType(cast.get()) == TF_INT64);
  CHECK(TF_TensorMaybeMove(tensor.get()) == nullptr);
  TF_TensorBitcastFrom(tensor.get(), TF_INT64, cast.get(), Dims{3}.data(), 1, status);
  status.CheckFails(TF_INVALID_ARGUMENT, {"float32[2,2]", "int64[3]"});
}

TEST_CASE("TF_TensorFromProto") {
  const Status status;
  Owned<TF_Tensor> tensor = FloatTensor({}, {0});
  const TF_Buffer bad = {"\xff", 1, nullptr};
  TF_TensorFromProto(&bad, tensor.get(), status);
  status.CheckFails(TF_INVALID_ARGUMENT, {"TensorProto"});
  // dtype: DT_FLOAT, tensor_shape {dim {size: 2}}, float_val: 2
  const TF_Buffer good = {"\x08\x01\x12\x04\x12\x02\x08\x02\x2d\x00\x00\x00\x40", 13, nullptr};
  TF_TensorFromProto(&good, tensor.get(), status);
  status.RequireOk();
  CHECK(TakeFloats(tensor.release()) == Floats{2, 2});
}

}  // namespace
}  // namespace tenon::testing
