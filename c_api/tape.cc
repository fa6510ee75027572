// The eager half of tenon/gradients.h.
#include <algorithm>

#include "c_api/callbacks.h"
#include "c_api/eager_handles.h"
#include "c_api/handles.h"
#include "core/autodiff/tape_stack.h"
#include "core/base/small_array.h"
#include "tenon/gradients.h"

struct TN_Tape {
  std::shared_ptr<tenon::autodiff::SharedTape> impl;
};

namespace tenon::c_api {
namespace {

using autodiff::EagerBuilder;
using autodiff::GradContext;
using autodiff::Gradient;

std::vector<const eager::Handle*> ReadHandles(TFE_TensorHandle* const* handles, int count,
                                              const char* what) {
  const std::span given = Array(handles, count, what);
  std::vector<const eager::Handle*> read;
  read.reserve(given.size());
  for (const TFE_TensorHandle* handle : given) {
    Require(handle != nullptr, "one of the ", what, " is NULL");
    read.push_back(&handle->impl);
  }
  return read;
}

Gradient ReadGradient(EagerBuilder& builder, const TN_EagerGradient& gradient) {
  const auto read = [&](const TFE_TensorHandle* part) {
    return part == nullptr ? autodiff::Value() : builder.Wrap(part->impl);
  };
  if (gradient.values == nullptr) return {};
  if (gradient.indices == nullptr) return read(gradient.values);
  return Gradient::Sparse(read(gradient.indices), read(gradient.values),
                          read(gradient.dense_shape));
}

// Gradients whose handles it deletes, unless they are released.
class OwnedGradients {
 public:
  explicit OwnedGradients(size_t count) : items_(count) {}
  OwnedGradients(const OwnedGradients&) = delete;
  ~OwnedGradients() {
    for (const TN_EagerGradient& item : items_) {
      for (auto* part : {item.values, item.indices, item.dense_shape}) TFE_DeleteTensorHandle(part);
    }
  }

  TN_EagerGradient* data() { return items_.data(); }

  void Set(size_t i, const Gradient& gradient) {
    const auto write = [](const autodiff::Value& part) {
      return part ? new TFE_TensorHandle(EagerBuilder::HandleOf(part)) : nullptr;
    };
    items_[i].values = write(gradient.values);
    items_[i].indices = write(gradient.indices);
    items_[i].dense_shape = write(gradient.dense_shape);
  }

  void ReleaseTo(std::span<TN_EagerGradient> out) {
    std::ranges::copy(items_, out.begin());
    items_.clear();
  }

 private:
  std::vector<TN_EagerGradient> items_;
};

class CustomBackprop {
 public:
  CustomBackprop(TN_EagerGradientFn callback, std::shared_ptr<void> data, eager::Inputs inputs)
      : callback_(callback), data_(std::move(data)) {
    for (const eager::Handle* input : inputs) {
      const Tensor& tensor = input->tensor;
      const bool is_handle = tensor.dtype() == DType::kResource;
      shapes_.push_back(is_handle ? autodiff::TypeOfVariable(tensor).shape : tensor.shape());
    }
  }

  void operator()(EagerBuilder& builder, std::span<GradContext::Input> inputs,
                  std::span<GradContext::Output> outputs) const {
    OwnedGradients incoming(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) incoming.Set(i, outputs[i].gradient);
    SmallArray<bool> needed(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) needed[i] = inputs[i].is_needed;
    OwnedGradients results(inputs.size());
    TF_Status status;
    {
      const ForkWindow window;
      callback_(data_.get(), incoming.data(), static_cast<int>(outputs.size()), needed.data(),
                results.data(), static_cast<int>(inputs.size()), &status);
    }
    ThrowIfFailed(status);
    for (size_t i = 0; i < inputs.size(); ++i) {
      Gradient& gradient = inputs[i].gradient = ReadGradient(builder, results.data()[i]);
      const Shape& shape = shapes_[i];
      if (gradient.is_sparse() && !gradient.dense_shape && shape.is_fully_known()) {
        gradient.dense_shape =
            builder.Constant(Tensor::FromInts(DType::kInt32, {shape.rank()}, shape.dims()));
      }
    }
  }

 private:
  TN_EagerGradientFn callback_;
  std::shared_ptr<void> data_;
  std::vector<Shape> shapes_;  // Of the inputs' gradients.
};

}  // namespace
}  // namespace tenon::c_api

using namespace tenon;
using namespace tenon::c_api;

TN_Tape* TN_NewTape(TFE_Context* context, bool persistent, bool watch_accessed_variables,
                    TF_Status* status) {
  return Guard(status, [&] {
    return new TN_Tape{std::make_shared<autodiff::SharedTape>(
        NotNull(context, "the context")->impl, persistent, watch_accessed_variables)};
  });
}

void TN_DeleteTape(TN_Tape* tape) {
  if (tape == nullptr) return;
  tape->impl->is_abandoned = true;
  if (autodiff::IsRecordingHere(*tape->impl)) autodiff::EndRecording(*tape->impl);
  delete tape;
}

void TN_TapeSetPersistent(TN_Tape* tape, bool persistent) {
  if (tape != nullptr) tape->impl->set_persistent(persistent);
}

void TN_TapeBegin(TN_Tape* tape, TF_Status* status) {
  Guard(status, [&] { autodiff::BeginRecording(NotNull(tape, "the tape")->impl); });
}

void TN_TapeEnd(TN_Tape* tape, TF_Status* status) {
  Guard(status, [&] { autodiff::EndRecording(*NotNull(tape, "the tape")->impl); });
}

void TN_TapeWatch(TN_Tape* tape, TFE_TensorHandle* tensor, TF_Status* status) {
  Guard(status,
        [&] { NotNull(tape, "the tape")->impl->Watch(NotNull(tensor, "the tensor")->impl); });
}

int TN_TapeWatchedVariables(TN_Tape* tape, TFE_TensorHandle** handles, int max_handles,
                            TF_Status* status) {
  return Guard(status, [&] {
    const std::span watched = NotNull(tape, "the tape")->impl->watched_variables();
    const size_t room = Array(handles, max_handles, "handles").size();
    HandOver(watched.first(std::min(room, watched.size())), handles, TFE_DeleteTensorHandle,
             [](const eager::Handle& handle) { return new TFE_TensorHandle(handle); });
    return static_cast<int>(watched.size());
  });
}

void TN_TapeGradient(TN_Tape* tape, TFE_TensorHandle* const* targets,
                     const TN_EagerGradient* target_gradients, int num_targets,
                     TFE_TensorHandle* const* sources, int num_sources, TN_EagerGradient* results,
                     TF_Status* status) {
  Guard(status, [&] {
    const std::span out = Array(results, num_sources, "results");
    std::ranges::fill(out, TN_EagerGradient{});
    // A copy, since a custom gradient may delete the tape.
    const std::shared_ptr<autodiff::SharedTape> impl = NotNull(tape, "the tape")->impl;
    const auto ys = ReadHandles(targets, num_targets, "targets");
    const auto xs = ReadHandles(sources, num_sources, "sources");
    EagerBuilder builder(impl->context());
    std::vector<Gradient> seeds(ys.size());
    for (size_t i = 0; target_gradients != nullptr && i < ys.size(); ++i) {
      seeds[i] = ReadGradient(builder, target_gradients[i]);
    }
    if (!impl->is_persistent() && autodiff::IsRecordingHere(*impl)) autodiff::EndRecording(*impl);
    const std::vector<Gradient> gradients =
        impl->ComputeGradients(builder, ys, std::move(seeds), xs);
    OwnedGradients owned(gradients.size());
    for (size_t i = 0; i < gradients.size(); ++i) owned.Set(i, gradients[i]);
    owned.ReleaseTo(out);
  });
}

bool TN_TapesAreRecording(void) { return !autodiff::RecordingTapes().empty(); }

bool TN_TapesWouldRecord(TFE_TensorHandle* const* inputs, int num_inputs) {
  return Guard(nullptr, [&] {
    const auto handles = ReadHandles(inputs, num_inputs, "inputs");
    return std::ranges::any_of(autodiff::RecordingTapes(),
                               [&](const auto& tape) { return tape->TracksAny(handles); });
  });
}

bool TN_TapesSetPaused(bool paused) { return autodiff::SetRecordingPaused(paused); }

void TN_TapesNoteVariable(TFE_TensorHandle* handle, TF_Status* status) {
  Guard(status, [&] {
    const eager::Handle& variable = NotNull(handle, "the handle")->impl;
    Require(variable.tensor.dtype() == DType::kResource, "a variable's handle must be a resource, ",
            "but this is ", variable.tensor);
    for (const auto& tape : autodiff::RecordingTapes()) {
      if (tape->watches_accessed_variables()) tape->Watch(variable);
    }
  });
}

void TN_TapesRecordCustom(TFE_TensorHandle* const* inputs, int num_inputs,
                          TFE_TensorHandle* const* outputs, int num_outputs,
                          TN_EagerGradientFn callback, void* data, void (*free_data)(void*),
                          TF_Status* status) {
  Guard(status, [&] {
    std::shared_ptr<void> owned = OwnCallbackData(data, free_data);
    const auto xs = ReadHandles(inputs, num_inputs, "inputs");
    std::vector<eager::Handle> ys;
    for (const eager::Handle* y : ReadHandles(outputs, num_outputs, "outputs")) ys.push_back(*y);
    const auto backprop = std::make_shared<const autodiff::Backprop>(
        CustomBackprop(NotNull(callback, "the callback"), std::move(owned), xs));
    for (const auto& tape : autodiff::RecordingTapes()) tape->Record(backprop, xs, ys);
  });
}
