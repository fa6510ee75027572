// Making sessions and running them.

#include <cstring>
#include <new>

#include "c_api/session_handles.h"
#include "core/base/log.h"
#include "core/base/memory_use.h"
#include "core/ops/state/session_tensors.h"

using namespace tenon;
using namespace tenon::c_api;

struct TN_Profile {
  std::vector<ProfileEvent> events;
};

SessionOptions tenon::c_api::OptionsOf(const TF_SessionOptions* options) {
  if (options == nullptr) return {};
  if (!options->target.empty() && options->target != "local") {
    Fail(Code::kUnimplemented, "sessions run only in this process, but the target is '",
         options->target, "'");
  }
  return options->impl;
}

RunOptions tenon::c_api::OptionsOf(const TF_Buffer* serialized) {
  RunOptions options;
  if (serialized != nullptr) options.ApplyProto(BytesOf(serialized, "the RunOptions"));
  return options;
}

namespace {

// The arrays are used where they lie, since the layouts are the same.
RunRequest RequestOf(const TF_Output* inputs, int num_inputs, const TF_Output* outputs,
                     int num_outputs, const TF_Operation* const* targets, int num_targets) {
  auto* const* nodes = const_cast<TF_Operation* const*>(targets);
  return {Array(reinterpret_cast<const Output*>(inputs), num_inputs, "inputs"),
          Array(reinterpret_cast<const Output*>(outputs), num_outputs, "outputs"),
          Array(reinterpret_cast<Node* const*>(nodes), num_targets, "targets")};
}

}  // namespace

TF_SessionOptions* TF_NewSessionOptions() { return new (std::nothrow) TF_SessionOptions; }

void TF_DeleteSessionOptions(TF_SessionOptions* options) { delete options; }

void TF_SetTarget(TF_SessionOptions* options, const char* target) {
  Guard(nullptr, [&] { options->target = NotNull(target, "the target"); });
}

void TF_SetConfig(TF_SessionOptions* options, const void* config, size_t length,
                  TF_Status* status) {
  const TF_Buffer borrowed = {config, length, nullptr};
  Guard(status, [&] {
    NotNull(options, "the session options")
        ->impl.ApplyConfigProto(BytesOf(&borrowed, "the ConfigProto"));
  });
}

void TN_SessionOptionsSetThreads(TF_SessionOptions* options, int threads) {
  options->impl.threads = std::max(threads, 0);
}

void TN_SessionOptionsSetOptimize(TF_SessionOptions* options, bool optimize) {
  options->impl.optimize = optimize;
}

TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options, TF_Status* status) {
  return Guard(status, [&] {
    const std::shared_ptr<Graph>& impl = NotNull(graph, "the graph")->impl;
    return new TF_Session{std::make_unique<Session>(impl, OptionsOf(options)),
                          {SavedModel(), impl}};
  });
}

void TF_ExtendSession(TF_Session* session, TF_Status* status) {
  Guard(status, [&] { NotNull(session, "the session")->impl->RequireOpen(); });
}

void TF_CloseSession(TF_Session* session, TF_Status* status) {
  Guard(status, [&] {
    if (session != nullptr) session->impl->Close();
  });
}

void TF_DeleteSession(TF_Session* session, TF_Status* status) {
  TF_CloseSession(session, status);
  const ForkShield shield;
  const MemoryReturn memory;
  delete session;
}

void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* inputs,
                   TF_Tensor* const* input_values, int num_inputs, const TF_Output* outputs,
                   TF_Tensor** output_values, int num_outputs, const TF_Operation* const* targets,
                   int num_targets, TF_Buffer* run_metadata, TF_Status* status) {
  const auto run = [&](Session& impl, const auto& values, const auto& results) {
    if (run_metadata != nullptr) RequireEmpty(run_metadata, "the buffer for the RunMetadata");
    impl.Run(RequestOf(inputs, num_inputs, outputs, num_outputs, targets, num_targets), values,
             results, OptionsOf(run_options));
  };
  Guard(status, [&] {
    RunWithTensors(session, input_values, num_inputs, output_values, num_outputs, run);
  });
}

void TN_SessionRun(TF_Session* session, const TN_RunOptions* options, const TF_Output* inputs,
                   TF_Tensor* const* input_values, int num_inputs, const TF_Output* outputs,
                   TF_Tensor** output_values, int num_outputs, const TF_Operation* const* targets,
                   int num_targets, TF_Status* status) {
  const auto run = [&](Session& impl, const auto& values, const auto& results) {
    impl.Run(RequestOf(inputs, num_inputs, outputs, num_outputs, targets, num_targets), values,
             results, OptionsOf(options));
  };
  Guard(status, [&] {
    RunWithTensors(session, input_values, num_inputs, output_values, num_outputs, run);
  });
}

void TN_SessionRunSignature(TF_Session* session, const TN_RunOptions* options,
                            const TN_Signature* signature, const char* const* input_names,
                            TF_Tensor* const* input_values, int num_inputs,
                            const char* const* output_names, TF_Tensor** output_values,
                            int num_outputs, TF_Status* status) {
  const auto run = [&](Session& impl, const auto& values, const auto& results) {
    NotNull(signature, "the signature")
        ->impl.Run(impl, input_names, values, output_names, results, OptionsOf(options));
  };
  Guard(status, [&] {
    RunWithTensors(session, input_values, num_inputs, output_values, num_outputs, run);
  });
}

void TF_SessionPRunSetup(TF_Session* session, const TF_Output* inputs, int num_inputs,
                         const TF_Output* outputs, int num_outputs,
                         const TF_Operation* const* targets, int num_targets, const char** handle,
                         TF_Status* status) {
  Guard(status, [&] {
    *NotNull(handle, "the place for the handle") = nullptr;
    const std::string name =
        NotNull(session, "the session")
            ->impl->BeginPartialRun(
                RequestOf(inputs, num_inputs, outputs, num_outputs, targets, num_targets));
    *handle = std::strcpy(new char[name.size() + 1], name.c_str());
  });
}

void TF_SessionPRun(TF_Session* session, const char* handle, const TF_Output* inputs,
                    TF_Tensor* const* input_values, int num_inputs, const TF_Output* outputs,
                    TF_Tensor** output_values, int num_outputs, const TF_Operation* const* targets,
                    int num_targets, TF_Status* status) {
  const auto run = [&](Session& impl, const auto& values, const auto& results) {
    impl.ContinuePartialRun(
        NotNull(handle, "the handle"),
        RequestOf(inputs, num_inputs, outputs, num_outputs, targets, num_targets), values, results);
  };
  Guard(status, [&] {
    RunWithTensors(session, input_values, num_inputs, output_values, num_outputs, run);
  });
}

void TF_DeletePRunHandle(const char* handle) {
  if (handle != nullptr) Guard(nullptr, [&] { Session::EndPartialRun(handle); });
  delete[] handle;
}

TF_Tensor* TN_NewSessionHandleTensor(const char* handle, size_t length, TF_Status* status) {
  const TF_Buffer borrowed = {handle, length, nullptr};
  return Guard(status, [&] {
    auto named = std::make_shared<SessionHandle>(std::string(BytesOf(&borrowed, "the handle")));
    return new TF_Tensor(Tensor::Holding(DType::kResource, std::move(named)));
  });
}

void TF_RegisterLogListener(void (*listener)(const char*)) {
  if (listener != nullptr) Guard(nullptr, [&] { AddLogListener(listener); });
}

int64_t TN_BytesInUse() { return BytesInUse(); }

TN_Cancellation* TN_NewCancellation() { return new (std::nothrow) TN_Cancellation; }

void TN_DeleteCancellation(TN_Cancellation* cancellation) { delete cancellation; }

void TN_Cancel(TN_Cancellation* cancellation) {
  if (cancellation != nullptr) cancellation->is_cancelled = true;
}

bool TN_IsCancelled(const TN_Cancellation* cancellation) {
  return cancellation != nullptr && cancellation->is_cancelled;
}

void TN_SetThreadInterruptPoll(bool (*poll)(void*), void* arg) {
  SetThreadInterruptPoll({poll, arg});
}

TN_RunOptions* TN_NewRunOptions() { return new (std::nothrow) TN_RunOptions; }

void TN_DeleteRunOptions(TN_RunOptions* options) { delete options; }

void TN_RunOptionsSetTimeout(TN_RunOptions* options, int64_t milliseconds) {
  options->impl.timeout_ms = std::max<int64_t>(milliseconds, 0);
}

void TN_RunOptionsSetProfile(TN_RunOptions* options, TN_Profile* profile) {
  options->impl.profile = profile != nullptr ? &profile->events : nullptr;
}

void TN_RunOptionsSetCancellation(TN_RunOptions* options, const TN_Cancellation* cancellation) {
  if (options == nullptr) return;
  options->impl.cancelled = cancellation != nullptr ? &cancellation->is_cancelled : nullptr;
}

TN_Profile* TN_NewProfile() { return new (std::nothrow) TN_Profile; }

void TN_DeleteProfile(TN_Profile* profile) { delete profile; }

int TN_ProfileCount(const TN_Profile* profile) { return static_cast<int>(profile->events.size()); }

TN_ProfileEvent TN_ProfileAt(const TN_Profile* profile, int index) {
  const ProfileEvent* event = ItemAt(profile->events, index);
  if (event == nullptr) return {};
  return {event->node.c_str(), event->op.c_str(),  event->output.c_str(),
          event->depth,        event->start_nanos, event->duration_nanos};
}
