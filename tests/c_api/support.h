#pragma once

#include <catch2/catch.hpp>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "tenon/owned.h"

namespace tenon::testing {

using Dims = std::vector<int64_t>;
using Floats = std::vector<float>;
using Strings = std::vector<std::string>;

class Status {
 public:
  operator TF_Status*() const { return status_.get(); }

  void RequireOk() const {
    INFO(TF_Message(*this));
    REQUIRE(TF_GetCode(*this) == TF_OK);
  }

  void CheckFails(TF_Code code, const Strings& words = {}) const {
    INFO(TF_Message(*this));
    CHECK(TF_GetCode(*this) == code);
    for (const std::string& word : words) CHECK_THAT(TF_Message(*this), Catch::Contains(word));
  }

 private:
  Owned<TF_Status> status_{TF_NewStatus()};
};

inline Owned<TF_Tensor> FloatTensor(const Dims& dims, const Floats& values) {
  Owned<TF_Tensor> tensor(
      TF_AllocateTensor(TF_FLOAT, dims.data(), dims.size(), values.size() * sizeof(float)));
  std::ranges::copy(values, static_cast<float*>(TF_TensorData(tensor.get())));
  return tensor;
}

// Takes over the tensor.
inline Floats TakeFloats(TF_Tensor* tensor) {
  const Owned<TF_Tensor> owner(tensor);
  REQUIRE(tensor != nullptr);
  REQUIRE(TF_TensorType(tensor) == TF_FLOAT);
  const auto* data = static_cast<const float*>(TF_TensorData(tensor));
  return {data, data + TF_TensorElementCount(tensor)};
}

inline std::string TextOf(const TF_TString& cell) {
  return {TF_StringGetDataPointer(&cell), TF_StringGetSize(&cell)};
}

inline std::string TextOf(const TF_Buffer* buffer) {
  return {static_cast<const char*>(buffer->data), buffer->length};
}

// tests/models/make_models.py shows what is in it.
inline Owned<TF_Buffer> FrozenGraphDef() {
  std::ifstream file("tests/models/frozen.pb", std::ios::binary);
  REQUIRE(file.is_open());
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  return Owned<TF_Buffer>(TF_NewBufferFromString(bytes.data(), bytes.size()));
}

struct FrozenGraph {
  FrozenGraph() {
    TF_GraphImportGraphDef(graph.get(), FrozenGraphDef().get(), nullptr, status);
    status.RequireOk();
  }

  TF_Operation* Op(const char* name) const {
    TF_Operation* oper = TF_GraphOperationByName(graph.get(), name);
    REQUIRE(oper != nullptr);
    return oper;
  }

  Status status;
  Owned<TF_Graph> graph{TF_NewGraph()};
};

}  // namespace tenon::testing
