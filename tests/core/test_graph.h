#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/ops/builtin.h"
#include "core/session/session.h"

namespace tenon {

// The code and message of the Error that `action` throws, or kOk.
template <typename Action>
Error ErrorOf(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  return {Code::kOk, ""};
}

inline Tensor Floats(const Shape& shape, float first = 1, float step = 1) {
  Tensor tensor(DType::kFloat, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.data<float>()[i] = first + step * (i % 17);
  return tensor;
}

// Builds a graph node by node, and runs it.
class TestGraph {
 public:
  using Feeds = std::vector<std::pair<Output, Tensor>>;

  explicit TestGraph(const SessionOptions& options = {})
      : graph_(std::make_shared<Graph>(BuiltinOps())), session_(graph_, options) {}

  Graph& graph() { return *graph_; }
  Session& session() { return session_; }

  Output Op(std::string_view op, const std::vector<Output>& inputs, Attrs attrs = {}) {
    std::vector<DType> dtypes;
    for (const Output& input : inputs) dtypes.push_back(input.dtype());
    Node* node = graph_->AddNode(StrCat(op, "_", graph_->num_nodes()),
                                 MakeTypedOp(BuiltinOps().Get(op), std::move(attrs), dtypes));
    graph_->Connect(node, inputs, {});
    return {node, 0};
  }
  Output Const(const Tensor& value) {
    return Op("Const", {}, {{"value", value}, {"dtype", value.dtype()}});
  }
  Output Placeholder(const Shape& shape, DType dtype = DType::kFloat) {
    return Op("Placeholder", {}, {{"dtype", dtype}, {"shape", shape}});
  }
  Output Variable(const Shape& shape) {
    return Op("VarHandleOp", {}, {{"dtype", DType::kFloat}, {"shape", shape}});
  }
  Output Read(Output variable) {
    return Op("ReadVariableOp", {variable}, {{"dtype", DType::kFloat}});
  }

  // A fetch of a node that has no outputs is a target.
  Tensor Run(Output fetch, const Feeds& feeds = {}, const RunOptions& options = {}) {
    std::vector<Output> outputs;
    std::vector<const Tensor*> values;
    for (const auto& [output, value] : feeds) {
      outputs.push_back(output);
      values.push_back(&value);
    }
    const size_t fetches = fetch.node->num_outputs() > 0 ? 1 : 0;
    Tensor result;
    session_.Run({outputs, {&fetch, fetches}, {&fetch.node, 1 - fetches}}, values,
                 {&result, fetches}, options);
    return result;
  }

  // The ops that one more run executes, separated by spaces.
  std::string Steps(Output fetch, const Feeds& feeds = {}) {
    std::vector<ProfileEvent> events;
    Run(fetch, feeds, {.profile = &events});
    std::string steps;
    for (const ProfileEvent& event : events) steps += (steps.empty() ? "" : " ") + event.op;
    return steps;
  }

 private:
  std::shared_ptr<Graph> graph_;
  Session session_;
};

}  // namespace tenon
