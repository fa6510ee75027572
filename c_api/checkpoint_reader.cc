#include "core/io/checkpoint_reader.h"

#include <mutex>

#include "c_api/handles.h"
#include "tensorflow/c/c_api_experimental.h"

using namespace tenon;
using namespace tenon::c_api;

struct TF_CheckpointReader {
  explicit TF_CheckpointReader(const char* prefix) : impl(prefix) {
    for (const std::string_view name : impl.Names()) names.emplace_back(name);
  }

  std::mutex mutex;
  CheckpointReader impl;
  std::vector<std::string> names;
};

namespace {

StoredTensor Describe(TF_CheckpointReader* reader, const char* name) {
  const std::lock_guard lock(NotNull(reader, "the reader")->mutex);
  return reader->impl.Describe(NotNull(name, "the name"));
}

}  // namespace

TF_CheckpointReader* TF_NewCheckpointReader(const char* prefix, TF_Status* status) {
  return Guard(status, [&] { return new TF_CheckpointReader(NotNull(prefix, "the prefix")); });
}

void TF_DeleteCheckpointReader(TF_CheckpointReader* reader) { delete reader; }

int TF_CheckpointReaderSize(TF_CheckpointReader* reader) {
  return reader != nullptr ? static_cast<int>(reader->names.size()) : 0;
}

const char* TF_CheckpointReaderGetVariable(TF_CheckpointReader* reader, int index) {
  const std::string* name = reader != nullptr ? ItemAt(reader->names, index) : nullptr;
  return name != nullptr ? name->c_str() : nullptr;
}

int TF_CheckpointReaderHasTensor(TF_CheckpointReader* reader, const char* name) {
  return reader != nullptr && name != nullptr &&
         std::ranges::binary_search(reader->names, std::string_view(name));
}

TF_DataType TF_CheckpointReaderGetVariableDataType(TF_CheckpointReader* reader, const char* name) {
  return Guard(nullptr, [&] { return Wrap(Describe(reader, name).dtype); });
}

int TF_CheckpointReaderGetVariableNumDims(TF_CheckpointReader* reader, const char* name) {
  return Guard(nullptr, [&] { return Describe(reader, name).shape.rank(); }, -1);
}

void TF_CheckpointReaderGetVariableShape(TF_CheckpointReader* reader, const char* name,
                                         int64_t* dims, int num_dims, TF_Status* status) {
  Guard(status, [&] {
    const Shape shape = Describe(reader, name).shape;
    Require(num_dims == shape.rank(), "asked for ", num_dims, " dimensions, but '", name,
            "' has shape ", shape);
    std::ranges::copy(shape, Array(dims, num_dims, "dimensions").begin());
  });
}

TF_Tensor* TF_CheckpointReaderGetTensor(TF_CheckpointReader* reader, const char* name,
                                        TF_Status* status) {
  return Guard(status, [&] {
    const std::lock_guard lock(NotNull(reader, "the reader")->mutex);
    return new TF_Tensor(reader->impl.Read(TensorRequest{NotNull(name, "the name")}));
  });
}
