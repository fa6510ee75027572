// What the opaque types of the C API are, and conversions between its types and the core's.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "c_api/guard.h"
#include "core/io/signature_runner.h"
#include "core/session/session.h"
#include "tenon/tenon.h"

struct TF_Tensor {
  explicit TF_Tensor(tenon::Tensor&& tensor) : impl(std::move(tensor)) {}

  tenon::Tensor impl;
  size_t spare_bytes = 0;  // Past the last element, if the caller gave or asked for more.
};

struct TF_Graph {
  std::shared_ptr<tenon::Graph> impl;
};

struct TF_Function {
  std::shared_ptr<const tenon::Function> impl;
};

struct TN_Confinement {
  std::shared_ptr<tenon::Confinement> impl;
};

struct TN_Strings {
  std::vector<std::string> items;
};

struct TN_Signature {
  TN_Signature(const tenon::Signature& signature, std::shared_ptr<const tenon::Graph> graph);

  tenon::SignatureRunner impl;
  std::vector<TN_TensorInfo> inputs;  // These point into `impl`.
  std::vector<TN_TensorInfo> outputs;
};

struct TN_Signatures {
  // `model` has no session.
  TN_Signatures(tenon::SavedModel model, std::shared_ptr<const tenon::Graph> graph);

  std::shared_ptr<const tenon::Graph> graph;
  tenon::SavedModel model;
  std::vector<std::unique_ptr<const TN_Signature>> items;  // One for each of the model's.
};

struct TF_Session {
  std::unique_ptr<tenon::Session> impl;
  TN_Signatures signatures;
  std::shared_ptr<void> mount = nullptr;  // Keeps the files of a model that has no directory.
};

namespace tenon::c_api {

static_assert(sizeof(TF_Output) == sizeof(Output) &&
              offsetof(TF_Output, index) == offsetof(Output, index));

// TF_Operation is never defined: a pointer to one is a pointer to a Node.
inline Node* Unwrap(TF_Operation* oper) { return reinterpret_cast<Node*>(oper); }
inline TF_Operation* Wrap(Node* node) { return reinterpret_cast<TF_Operation*>(node); }
inline Output Unwrap(TF_Output output) { return {Unwrap(output.oper), output.index}; }
inline TF_Output Wrap(const Output& output) { return {Wrap(output.node), output.index}; }
inline TF_Input Wrap(const Consumer& consumer) { return {Wrap(consumer.node), consumer.index}; }
inline TF_DataType Wrap(DType dtype) { return static_cast<TF_DataType>(dtype); }

// Writes the first `max_items` of `items`, converted, and returns how many there are in all.
template <typename Range, typename T, typename Convert>
int CopyOut(const Range& items, T* out, int max_items, Convert convert) {
  const int count = static_cast<int>(items.size());
  const int written = out == nullptr ? 0 : std::min(count, max_items);
  for (int i = 0; i < written; ++i) out[i] = convert(items[i]);
  return count;
}

template <typename Range, typename T>
int WrapOut(const Range& items, T* out, int max_items) {
  return CopyOut(items, out, max_items, [](const auto& item) { return Wrap(item); });
}

// Hands the caller a new object for each item; or, if one fails, none.
template <typename Range, typename T, typename Make>
void HandOver(Range&& items, T** out, void (*destroy)(T*), Make make) {
  size_t made = 0;
  try {
    for (; made < items.size(); ++made) out[made] = make(items[made]);
  } catch (...) {
    while (made-- > 0) destroy(std::exchange(out[made], nullptr));
    throw;
  }
}

// For a tensor: these throw on a number that is no dtype, and on a negative dimension.
DType ToDType(TF_DataType type);
Shape ToShape(const int64_t* dims, int num_dims);

std::vector<std::string> ToStrings(const char* const* strings, int count, const char* what);

std::string_view BytesOf(const TF_Buffer* buffer, const char* what);
// Throws unless the buffer is there and has no data.
void RequireEmpty(const TF_Buffer* buffer, const char* what);
// Gives an empty buffer its own copy of the bytes.
void Fill(TF_Buffer* buffer, std::string_view bytes);
TF_Buffer* NewBuffer(std::string_view bytes);

// Throws if the operation has none of that name.
const AttrValue& AttrOf(TF_Operation* oper, const char* name,
                        Code if_missing = Code::kInvalidArgument);

}  // namespace tenon::c_api
