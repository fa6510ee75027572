// Eager contexts, their functions and their executors.

#include <new>

#include "c_api/eager_handles.h"
#include "c_api/graph_handles.h"
#include "c_api/session_handles.h"
#include "core/base/memory_use.h"
#include "core/ops/builtin.h"
#include "google/protobuf/unknown_field_set.h"

using namespace tenon;
using namespace tenon::c_api;

struct TFE_ContextOptions {
  TF_SessionOptions session;
  TFE_Context::Settings settings;
};

struct TFE_Executor {
  bool is_async;
};

namespace {

eager::Context& ImplOf(const TFE_Context* context) {
  return *NotNull(context, "the context")->impl;
}

TFE_Context::Settings ThreadSettings(TFE_Context* context) {
  const std::lock_guard lock(NotNull(context, "the context")->mutex);
  const auto found = context->by_thread.find(std::this_thread::get_id());
  return found != context->by_thread.end() ? found->second : context->defaults;
}

template <typename T>
void SetForThread(TFE_Context* context, T TFE_Context::Settings::* setting, T value) {
  const std::lock_guard lock(NotNull(context, "the context")->mutex);
  const auto entry = context->by_thread.try_emplace(std::this_thread::get_id(), context->defaults);
  entry.first->second.*setting = value;
}

// A message that has only this field, once for each of `values`.
std::string MessageOf(int field, std::span<const std::string> values) {
  google::protobuf::UnknownFieldSet fields;
  for (const std::string& value : values) fields.AddLengthDelimited(field, value);
  std::string bytes;
  fields.SerializeToString(&bytes);
  return bytes;
}

}  // namespace

TFE_ContextOptions* TFE_NewContextOptions() { return new (std::nothrow) TFE_ContextOptions; }

void TFE_DeleteContextOptions(TFE_ContextOptions* options) { delete options; }

void TFE_ContextOptionsSetConfig(TFE_ContextOptions* options, const void* proto, size_t proto_len,
                                 TF_Status* status) {
  TF_SetConfig(options != nullptr ? &options->session : nullptr, proto, proto_len, status);
}

void TFE_ContextOptionsSetAsync(TFE_ContextOptions* options, unsigned char enable) {
  if (options != nullptr) options->settings.is_async = enable != 0;
}

void TFE_ContextOptionsSetDevicePlacementPolicy(TFE_ContextOptions* options,
                                                TFE_ContextDevicePlacementPolicy policy) {
  if (options != nullptr) options->settings.policy = policy;
}

TFE_Context* TFE_NewContext(const TFE_ContextOptions* options, TF_Status* status) {
  return Guard(status, [&] {
    const TFE_ContextOptions chosen = options != nullptr ? *options : TFE_ContextOptions();
    return new TFE_Context{std::make_shared<eager::Context>(BuiltinOps(), chosen.session.impl),
                           chosen.settings};
  });
}

void TFE_DeleteContext(TFE_Context* context) {
  if (context == nullptr) return;
  const MemoryReturn memory;
  Guard(nullptr, [&] { context->impl->RemoveAllFunctions(); });
  delete context;
}

TF_DeviceList* TFE_ContextListDevices(TFE_Context* context, TF_Status* status) {
  return Guard(status, [&] {
    return NewDeviceList(ImplOf(context).options(), ImplOf(context).placement());
  });
}

void TFE_ContextClearCaches(TFE_Context* context) {
  Guard(nullptr, [&] { ImplOf(context).ClearCaches(); });
}

void TFE_ContextSetThreadLocalDevicePlacementPolicy(TFE_Context* context,
                                                    TFE_ContextDevicePlacementPolicy policy) {
  Guard(nullptr, [&] { SetForThread(context, &TFE_Context::Settings::policy, policy); });
}

TFE_ContextDevicePlacementPolicy TFE_ContextGetDevicePlacementPolicy(TFE_Context* context) {
  return Guard(
      nullptr, [&] { return ThreadSettings(context).policy; }, TFE_DEVICE_PLACEMENT_SILENT);
}

void TFE_ContextStartStep(TFE_Context* /*context*/) {}

void TFE_ContextEndStep(TFE_Context* /*context*/) {}

void TFE_ContextEnableRunMetadata(TFE_Context* context) {
  Guard(nullptr, [&] { ImplOf(context).CollectGraphs(true); });
}

void TFE_ContextDisableRunMetadata(TFE_Context* context) {
  Guard(nullptr, [&] { ImplOf(context).CollectGraphs(false); });
}

void TFE_ContextExportRunMetadata(TFE_Context* context, TF_Buffer* buffer, TF_Status* status) {
  constexpr int kFunctionGraphsField = 4;
  constexpr int kPreOptimizationGraphField = 2;
  Guard(status, [&] {
    RequireEmpty(buffer, "the buffer for the RunMetadata");
    std::vector<std::string> graphs = ImplOf(context).TakeCollectedGraphs();
    for (std::string& graph : graphs) graph = MessageOf(kPreOptimizationGraphField, {&graph, 1});
    Fill(buffer, MessageOf(kFunctionGraphsField, graphs));
  });
}

void TFE_ContextSetLogDevicePlacement(TFE_Context* context, unsigned char enable,
                                      TF_Status* status) {
  Guard(status, [&] { ImplOf(context).set_logs_ops(enable != 0); });
}

bool TFE_IsCustomDevice(TFE_Context* /*context*/, const char* /*device_name*/) { return false; }

void TN_ContextSetThreads(TFE_Context* context, int threads) {
  if (context != nullptr) context->impl->set_threads(std::max(threads, 0));
}

int TN_ContextThreads(const TFE_Context* context) {
  return context != nullptr ? context->impl->threads() : 0;
}

void TFE_ContextAddFunction(TFE_Context* context, TF_Function* function, TF_Status* status) {
  Guard(status, [&] { ImplOf(context).AddFunction(NotNull(function, "the function")->impl); });
}

void TFE_ContextAddFunctionDef(TFE_Context* context, const char* serialized, size_t size,
                               TF_Status* status) {
  Guard(status, [&] { ImplOf(context).AddFunction(ParseFunction(BytesAt(serialized, size))); });
}

void TFE_ContextRemoveFunction(TFE_Context* context, const char* name, TF_Status* status) {
  Guard(status, [&] { ImplOf(context).RemoveFunction(NotNull(name, "the name")); });
}

unsigned char TFE_ContextHasFunction(TFE_Context* context, const char* name) {
  return Guard(nullptr, [&] { return ImplOf(context).HasFunction(NotNull(name, "the name")); });
}

TFE_Executor* TFE_NewExecutor(bool is_async, bool /*enable_streaming_enqueue*/,
                              int /*in_flight_nodes_limit*/) {
  return new (std::nothrow) TFE_Executor{is_async};
}

void TFE_DeleteExecutor(TFE_Executor* executor) { delete executor; }

bool TFE_ExecutorIsAsync(TFE_Executor* executor) {
  return executor != nullptr && executor->is_async;
}

void TFE_ExecutorWaitForAllPendingNodes(TFE_Executor* executor, TF_Status* status) {
  Guard(status, [&] { NotNull(executor, "the executor"); });
}

void TFE_ContextSetExecutorForThread(TFE_Context* context, TFE_Executor* executor) {
  Guard(nullptr, [&] {
    SetForThread(context, &TFE_Context::Settings::is_async,
                 NotNull(executor, "the executor")->is_async);
  });
}

TFE_Executor* TFE_ContextGetExecutorForThread(TFE_Context* context) {
  return Guard(nullptr, [&] { return new TFE_Executor{ThreadSettings(context).is_async}; });
}
