// Making sessions and running them.

#include <new>

#include "c_api/handles.h"
#include "core/base/small_array.h"

using namespace tenon;
using namespace tenon::c_api;

struct TF_SessionOptions {
  SessionOptions impl;
  std::string target;
};

struct TN_RunOptions {
  RunOptions impl;
};

struct TN_Profile {
  std::vector<ProfileEvent> events;
};

namespace {

SessionOptions OptionsOf(const TF_SessionOptions* options) {
  if (options == nullptr) return {};
  if (!options->target.empty() && options->target != "local") {
    Fail(Code::kUnimplemented, "sessions run only in this process, but the target is '",
         options->target, "'");
  }
  return options->impl;
}

RunOptions OptionsOf(const TN_RunOptions* options) {
  return options != nullptr ? options->impl : RunOptions();
}

RunOptions OptionsOf(const TF_Buffer* serialized) {
  RunOptions options;
  if (serialized != nullptr) options.ApplyProto(BytesOf(serialized, "the RunOptions"));
  return options;
}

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

TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options,
                                         const TF_Buffer* run_options, const char* directory,
                                         const char* const* tags, int num_tags, TF_Graph* graph,
                                         TF_Buffer* meta_graph_def, TF_Status* status) {
  return Guard(status, [&] {
    size_t first = 0;
    Require(TF_GraphNextOperation(NotNull(graph, "the graph"), &first) == nullptr,
            "a SavedModel must be loaded into an empty graph");
    OptionsOf(run_options);  // Only checked: loading has no timeout of its own.
    const bool wants_meta_graph = meta_graph_def != nullptr;
    if (wants_meta_graph) RequireEmpty(meta_graph_def, "the buffer for the MetaGraphDef");

    std::string serialized;
    SavedModel model =
        LoadSavedModel(NotNull(directory, "the directory"), ToStrings(tags, num_tags, "tags"),
                       OptionsOf(options), graph->impl, wants_meta_graph ? &serialized : nullptr);
    std::unique_ptr<Session> impl = std::move(model.session);
    std::unique_ptr<TF_Session> session(
        new TF_Session{std::move(impl), {std::move(model), graph->impl}});
    if (wants_meta_graph) Fill(meta_graph_def, serialized);
    return session.release();
  });
}

void TF_CloseSession(TF_Session* session, TF_Status* status) {
  Guard(status, [&] {
    if (session != nullptr) session->impl->Close();
  });
}

void TF_DeleteSession(TF_Session* session, TF_Status* status) {
  TF_CloseSession(session, status);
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

TN_RunOptions* TN_NewRunOptions() { return new (std::nothrow) TN_RunOptions; }

void TN_DeleteRunOptions(TN_RunOptions* options) { delete options; }

void TN_RunOptionsSetTimeout(TN_RunOptions* options, int64_t milliseconds) {
  options->impl.timeout_ms = std::max<int64_t>(milliseconds, 0);
}

void TN_RunOptionsSetProfile(TN_RunOptions* options, TN_Profile* profile) {
  options->impl.profile = profile != nullptr ? &profile->events : nullptr;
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
