// The session that takes names. It is a TF_Session on a graph of its own.

#include <shared_mutex>

#include "c_api/graph_handles.h"
#include "c_api/session_handles.h"
#include "core/graph/import.h"
#include "tenon/owned.h"

using namespace tenon;
using namespace tenon::c_api;

struct TF_DeprecatedSession {
  Owned<TF_Graph> graph;
  Owned<TF_Session> session;
};

namespace {

struct Resolved {
  Resolved(TF_DeprecatedSession* session, const char** input_names, int num_inputs,
           const char** output_names, int num_outputs, const char** target_names, int num_targets) {
    NotNull(session, "the session")->session->impl->RequireOpen();
    const Graph& graph = *session->graph->impl;
    const std::shared_lock lock(graph.mutex());
    Require(graph.num_nodes() > 0, "the session has no graph yet; call TF_ExtendGraph first");
    inputs = FindOutputs(graph, ToStrings(input_names, num_inputs, "input names"));
    outputs = FindOutputs(graph, ToStrings(output_names, num_outputs, "output names"));
    for (const std::string& name : ToStrings(target_names, num_targets, "target names")) {
      Node* node = graph.FindNode(ParseTensorName(name).node);
      if (node == nullptr) Fail(Code::kNotFound, "the graph has no node named '", name, "'");
      targets.push_back(Wrap(node));
    }
  }

  static std::vector<TF_Output> FindOutputs(const Graph& graph,
                                            const std::vector<std::string>& names) {
    std::vector<TF_Output> found;
    for (const std::string& name : names) {
      Require(graph.FindNode(ParseTensorName(name).node) != nullptr,
              "the graph has no tensor named '", name, "'");
      found.push_back(Wrap(graph.FindOutput(name)));
    }
    return found;
  }

  std::vector<TF_Output> inputs;
  std::vector<TF_Output> outputs;
  std::vector<const TF_Operation*> targets;
};

}  // namespace

TF_DeprecatedSession* TF_NewDeprecatedSession(const TF_SessionOptions* options, TF_Status* status) {
  return Guard(status, [&]() -> TF_DeprecatedSession* {
    Owned<TF_Graph> graph(TF_NewGraph());
    Owned<TF_Session> session(TF_NewSession(graph.get(), options, status));
    if (session == nullptr) return nullptr;
    return new TF_DeprecatedSession{std::move(graph), std::move(session)};
  });
}

void TF_CloseDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status) {
  TF_CloseSession(session != nullptr ? session->session.get() : nullptr, status);
}

void TF_DeleteDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status) {
  Guard(status, [&] { delete session; });
}

// Closing a session frees its resources in every container.
void TF_Reset(const TF_SessionOptions* options, const char** containers, int num_containers,
              TF_Status* status) {
  Guard(status, [&] {
    OptionsOf(options);
    ToStrings(containers, num_containers, "containers");
    Session::CloseAll();
  });
}

void TF_ExtendGraph(TF_DeprecatedSession* session, const void* graph_def, size_t length,
                    TF_Status* status) {
  Guard(status, [&] {
    NotNull(session, "the session")->session->impl->RequireOpen();
    ImportOptions options;
    options.may_read_existing = true;
    ImportSerializedGraphDef(BytesAt(graph_def, length), options, *session->graph->impl);
  });
}

void TF_Run(TF_DeprecatedSession* session, const TF_Buffer* run_options, const char** input_names,
            TF_Tensor** inputs, int num_inputs, const char** output_names, TF_Tensor** outputs,
            int num_outputs, const char** target_names, int num_targets, TF_Buffer* run_metadata,
            TF_Status* status) {
  Guard(status, [&] {
    std::ranges::fill(Array(outputs, num_outputs, "output values"), nullptr);
    const Resolved named(session, input_names, num_inputs, output_names, num_outputs, target_names,
                         num_targets);
    TF_SessionRun(session->session.get(), run_options, named.inputs.data(), inputs, num_inputs,
                  named.outputs.data(), outputs, num_outputs, named.targets.data(), num_targets,
                  run_metadata, status);
  });
}

void TF_PRunSetup(TF_DeprecatedSession* session, const char** input_names, int num_inputs,
                  const char** output_names, int num_outputs, const char** target_names,
                  int num_targets, const char** handle, TF_Status* status) {
  Guard(status, [&] {
    *NotNull(handle, "the place for the handle") = nullptr;
    const Resolved named(session, input_names, num_inputs, output_names, num_outputs, target_names,
                         num_targets);
    TF_SessionPRunSetup(session->session.get(), named.inputs.data(), num_inputs,
                        named.outputs.data(), num_outputs, named.targets.data(), num_targets,
                        handle, status);
  });
}

void TF_PRun(TF_DeprecatedSession* session, const char* handle, const char** input_names,
             TF_Tensor** inputs, int num_inputs, const char** output_names, TF_Tensor** outputs,
             int num_outputs, const char** target_names, int num_targets, TF_Status* status) {
  Guard(status, [&] {
    std::ranges::fill(Array(outputs, num_outputs, "output values"), nullptr);
    const Resolved named(session, input_names, num_inputs, output_names, num_outputs, target_names,
                         num_targets);
    TF_SessionPRun(session->session.get(), handle, named.inputs.data(), inputs, num_inputs,
                   named.outputs.data(), outputs, num_outputs, named.targets.data(), num_targets,
                   status);
  });
}

TF_DeviceList* TF_DeprecatedSessionListDevices(TF_DeprecatedSession* session, TF_Status* status) {
  return TF_SessionListDevices(session != nullptr ? session->session.get() : nullptr, status);
}
