#include "core/graph/while_loop.h"

#include "c_api/graph_handles.h"
#include "core/graph/build.h"

using namespace tenon;
using namespace tenon::c_api;

namespace {

struct Part : TF_Graph {
  Part(const Graph& parent, const char* input_name, std::span<const Output> initial_values)
      : TF_Graph{std::make_shared<Graph>(parent.ops())} {
    for (const Output& value : initial_values) {
      parent.CheckOutput(value);
      const std::string name = StrCat(input_name, inputs.size());
      inputs.push_back(
          {BuildNode(*impl, {"Placeholder", name, {}, {{"dtype", value.dtype()}}}), 0});
      wrapped_inputs.push_back(Wrap(inputs.back()));
    }
  }

  std::vector<Output> inputs;
  std::vector<TF_Output> wrapped_inputs;
};

// All that a TF_WhileParams points to. It is found again as the condition's graph.
struct PendingLoop : Part {
  PendingLoop(const std::shared_ptr<Graph>& parent, const std::vector<Output>& initial_values)
      : Part(*parent, "cond_input", initial_values),
        parent(parent),
        initial_values(initial_values),
        body(*parent, "body_input", initial_values),
        body_outputs(initial_values.size(), {nullptr, -1}) {}

  std::shared_ptr<Graph> parent;
  std::vector<Output> initial_values;
  Part body;
  std::vector<TF_Output> body_outputs;
};

std::unique_ptr<PendingLoop> Take(const TF_WhileParams* params) {
  return std::unique_ptr<PendingLoop>(
      params != nullptr ? static_cast<PendingLoop*>(params->cond_graph) : nullptr);
}

}  // namespace

TF_WhileParams TF_NewWhile(TF_Graph* graph, TF_Output* inputs, int num_inputs, TF_Status* status) {
  PendingLoop* loop = ReadGraph(graph, status, [&](const Graph&) {
    Require(num_inputs > 0, "a loop needs at least one input");
    return new PendingLoop(graph->impl, UnwrapOutputs(inputs, num_inputs, "inputs"));
  });
  if (loop == nullptr)
    return {0, nullptr, nullptr, {nullptr, 0}, nullptr, nullptr, nullptr, nullptr};
  return {.ninputs = num_inputs,
          .cond_graph = loop,
          .cond_inputs = loop->wrapped_inputs.data(),
          .cond_output = {nullptr, -1},
          .body_graph = &loop->body,
          .body_inputs = loop->body.wrapped_inputs.data(),
          .body_outputs = loop->body_outputs.data(),
          .name = nullptr};
}

void TF_FinishWhile(const TF_WhileParams* params, TF_Status* status, TF_Output* outputs) {
  const std::unique_ptr<PendingLoop> loop = Take(params);
  Guard(status, [&] {
    Require(loop != nullptr, "the TF_WhileParams do not come from a successful TF_NewWhile");
    const int count = static_cast<int>(loop->initial_values.size());
    const Output predicate = Unwrap(params->cond_output);
    const std::vector<Output> next = UnwrapOutputs(loop->body_outputs.data(), count, "outputs");
    Require(predicate.node != nullptr, "the loop's `cond_output` is not set");
    for (int i = 0; i < count; ++i) {
      Require(next[i].node != nullptr, "the loop's `body_outputs[", i, "]` is not set");
    }
    NotNull(params->name, "the loop's `name`");
    NotNull(outputs, "the array of outputs");
    const std::scoped_lock lock(loop->parent->mutex(), loop->impl->mutex(),
                                loop->body.impl->mutex());
    WrapOut(BuildWhileLoop(*loop->parent, params->name, loop->initial_values,
                           {*loop->impl, loop->inputs, {&predicate, 1}},
                           {*loop->body.impl, loop->body.inputs, next}),
            outputs, count);
  });
}

void TF_AbortWhile(const TF_WhileParams* params) { Take(params).reset(); }
