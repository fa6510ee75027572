// What the files that make and run sessions share.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "c_api/handles.h"
#include "core/base/small_array.h"

struct TF_SessionOptions {
  tenon::SessionOptions impl;
  std::string target;
};

struct TN_RunOptions {
  tenon::RunOptions impl;
};

struct TN_Cancellation {
  std::atomic<bool> is_cancelled = false;
};

namespace tenon::c_api {

// All take null. The first throws if the target is another process.
SessionOptions OptionsOf(const TF_SessionOptions* options);
RunOptions OptionsOf(const TF_Buffer* serialized);
inline RunOptions OptionsOf(const TN_RunOptions* options) {
  return options != nullptr ? options->impl : RunOptions();
}

TF_DeviceList* NewDeviceList(const SessionOptions& options, const device::Placement& placement);

// Calls `run(session, values, results)`, and hands the results to the caller.
template <typename Run>
void RunWithTensors(TF_Session* session, TF_Tensor* const* input_values, int num_inputs,
                    TF_Tensor** output_values, int num_outputs, Run run) {
  std::ranges::fill(Array(output_values, num_outputs, "output values"), nullptr);
  const SmallArray<const Tensor*> values(Array(input_values, num_inputs, "input values").size());
  for (int i = 0; i < num_inputs; ++i) {
    Require(input_values[i] != nullptr, "the tensor for input ", i, " is NULL");
    values[i] = &input_values[i]->impl;
  }
  const SmallArray<Tensor> results(num_outputs);
  run(*NotNull(session, "the session")->impl, values, results);
  HandOver(results, output_values, TF_DeleteTensor,
           [](Tensor& result) { return new TF_Tensor(std::move(result)); });
}

}  // namespace tenon::c_api
