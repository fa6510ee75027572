// Buffers, string cells and lists of strings.

#include <cstdlib>
#include <cstring>
#include <new>

#include "c_api/handles.h"

namespace tenon::c_api {

static_assert(sizeof(TF_TString) == sizeof(TString));

std::string_view BytesOf(const TF_Buffer* buffer, const char* what) {
  NotNull(buffer, what);
  Require(buffer->data != nullptr || buffer->length == 0, what, " has a length but no data");
  return {static_cast<const char*>(buffer->data), buffer->length};
}

void RequireEmpty(const TF_Buffer* buffer, const char* what) {
  Require(NotNull(buffer, what)->data == nullptr, what, " must be empty, but holds ",
          buffer->length, " bytes");
}

void Fill(TF_Buffer* buffer, std::string_view bytes) {
  RequireEmpty(buffer, "the output buffer");
  void* copy = std::malloc(std::max<size_t>(bytes.size(), 1));
  if (copy == nullptr) throw std::bad_alloc();
  std::ranges::copy(bytes, static_cast<char*>(copy));
  *buffer = {copy, bytes.size(), [](void* data, size_t) { std::free(data); }};
}

TF_Buffer* NewBuffer(std::string_view bytes) {
  auto buffer = std::make_unique<TF_Buffer>();
  Fill(buffer.get(), bytes);
  return buffer.release();
}

std::vector<std::string> ToStrings(const char* const* strings, int count, const char* what) {
  std::vector<std::string> copies;
  for (const char* text : Array(strings, count, what)) {
    Require(text != nullptr, "one of the ", what, " is NULL");
    copies.emplace_back(text);
  }
  return copies;
}

}  // namespace tenon::c_api

using namespace tenon::c_api;

TF_Buffer* TF_NewBuffer() { return new (std::nothrow) TF_Buffer(); }

TF_Buffer* TF_NewBufferFromString(const void* bytes, size_t length) {
  const TF_Buffer borrowed = {bytes, length, nullptr};
  return Guard(nullptr, [&] { return NewBuffer(BytesOf(&borrowed, "the string")); });
}

void TF_DeleteBuffer(TF_Buffer* buffer) {
  if (buffer != nullptr && buffer->data_deallocator != nullptr) {
    buffer->data_deallocator(const_cast<void*>(buffer->data), buffer->length);
  }
  delete buffer;
}

TF_Buffer TF_GetBuffer(TF_Buffer* buffer) { return *buffer; }

void TF_StringInit(TF_TString* string) { TF_TString_Init(string); }

void TF_StringDealloc(TF_TString* string) { TF_TString_Dealloc(string); }

void TF_StringCopy(TF_TString* string, const char* bytes, size_t size) {
  TF_TString_Copy(string, bytes, size);
}

void TF_StringAssignView(TF_TString* string, const char* bytes, size_t size) {
  TF_TString_AssignView(string, bytes, size);
}

const char* TF_StringGetDataPointer(const TF_TString* string) {
  return TF_TString_GetDataPointer(string);
}

size_t TF_StringGetSize(const TF_TString* string) { return TF_TString_GetSize(string); }

size_t TF_StringGetCapacity(const TF_TString* string) { return TF_TString_GetCapacity(string); }

TF_TString_Type TF_StringGetType(const TF_TString* string) { return TF_TString_GetType(string); }

void TN_DeleteStrings(TN_Strings* strings) { delete strings; }

int TN_StringsCount(const TN_Strings* strings) { return static_cast<int>(strings->items.size()); }

const char* TN_StringsAt(const TN_Strings* strings, int index) {
  const std::string* item = ItemAt(strings->items, index);
  return item != nullptr ? item->c_str() : nullptr;
}
