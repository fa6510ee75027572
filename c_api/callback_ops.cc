// The functions that "_Callback" operations call.

#include "c_api/callbacks.h"
#include "c_api/eager_handles.h"
#include "c_api/handles.h"
#include "core/device_ops/device_ops.h"
#include "core/ops/control/callbacks.h"

namespace tenon::c_api {
namespace {

struct Handles {
  explicit Handles(size_t count) : all(count) {}
  Handles(const Handles&) = delete;
  Handles& operator=(const Handles&) = delete;
  ~Handles() {
    for (TFE_TensorHandle* handle : all) TFE_DeleteTensorHandle(handle);
  }

  int count() const { return static_cast<int>(all.size()); }

  std::vector<TFE_TensorHandle*> all;
};

void Invoke(TN_CallbackFn callback, void* data, std::vector<Tensor> inputs,
            std::vector<Tensor>& outputs) {
  Handles given(inputs.size());
  Handles results(outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) given.all[i] = NewHandle(std::move(inputs[i]));
  TF_Status status;
  {
    const ForkWindow window;
    callback(data, given.all.data(), given.count(), results.all.data(), results.count(), &status);
  }
  ThrowIfFailed(status);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (results.all[i] != nullptr) outputs[i] = device::OnHost(results.all[i]->impl.tensor);
  }
}

}  // namespace
}  // namespace tenon::c_api

using namespace tenon;
using namespace tenon::c_api;

void TN_RegisterCallback(const char* name, TN_CallbackFn callback, void* data,
                         void (*free_data)(void*), TF_Status* status) {
  Guard(status, [&] {
    const std::shared_ptr<void> owned = OwnCallbackData(data, free_data);
    NotNull(callback, "the callback");
    SetCallback(NotNull(name, "the name"),
                [=](std::vector<Tensor> inputs, std::vector<Tensor>& outputs) {
                  Invoke(callback, owned.get(), std::move(inputs), outputs);
                });
  });
}

void TN_UnregisterCallback(const char* name) {
  Guard(nullptr, [&] { SetCallback(NotNull(name, "the name"), nullptr); });
}
