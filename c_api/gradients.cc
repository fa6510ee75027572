// Gradients in graphs. tape.cc has the eager half of tenon/gradients.h.
#include "tenon/gradients.h"

#include <algorithm>

#include "c_api/callbacks.h"
#include "c_api/eager_handles.h"
#include "c_api/handles.h"
#include "core/autodiff/custom_gradients.h"
#include "core/autodiff/graph_gradients.h"
#include "core/autodiff/trace.h"
#include "core/base/small_array.h"
#include "core/device_ops/device_ops.h"
#include "core/ops/builtin.h"

namespace tenon::c_api {
namespace {

using autodiff::Gradient;
using autodiff::GraphBuilder;

constexpr TF_Output kNoOutput = {nullptr, -1};
constexpr TN_GraphGradient kNoGradient = {kNoOutput, kNoOutput, kNoOutput};

std::vector<Output> ReadOutputs(const Graph& graph, const TF_Output* outputs, int count,
                                const char* what) {
  std::vector<Output> read;
  for (const TF_Output output : Array(outputs, count, what)) {
    graph.CheckOutput(read.emplace_back(Unwrap(output)));
  }
  return read;
}

autodiff::Value ReadValue(GraphBuilder& builder, TF_Output output) {
  if (output.oper == nullptr) return {};
  builder.graph().CheckOutput(Unwrap(output));
  return builder.Wrap(Unwrap(output));
}

Gradient ReadGradient(GraphBuilder& builder, const TN_GraphGradient& gradient) {
  if (gradient.values.oper == nullptr) return {};
  if (gradient.indices.oper == nullptr) return ReadValue(builder, gradient.values);
  return Gradient::Sparse(ReadValue(builder, gradient.indices), ReadValue(builder, gradient.values),
                          ReadValue(builder, gradient.dense_shape));
}

TN_GraphGradient WriteGradient(GraphBuilder& builder, const Gradient& gradient) {
  const auto write = [&](const autodiff::Value& part) {
    return part ? Wrap(builder.Use(part)) : kNoOutput;
  };
  return {write(gradient.values), write(gradient.indices), write(gradient.dense_shape)};
}

void RequireValidPrefix(std::string_view prefix) {
  Require(IsValidNodeName(prefix), "'", prefix, "' cannot start the names of operations");
}

std::string ChoosePrefix(const Graph& graph, const char* prefix) {
  if (prefix != nullptr) {
    RequireValidPrefix(prefix);
    Require(!graph.HasScope(prefix), "the prefix '", prefix,
            "' conflicts with an operation of the graph");
    return prefix;
  }
  std::string chosen = "gradients";
  for (int i = 1; graph.HasScope(chosen); ++i) chosen = StrCat("gradients_", i);
  return chosen;
}

// libtensorflow refuses an x that no y is computed from, whether or not a gradient could flow.
void RequireReachable(std::span<const Output> ys, std::span<const Output> xs) {
  std::vector<const Node*> ancestors = NodesNeededFor(ys, {}, {});
  std::ranges::sort(ancestors);
  for (const Output& x : xs) {
    Require(std::ranges::binary_search(ancestors, x.node), "cannot differentiate with respect to ",
            x, ", since it is unreachable from the outputs");
  }
}

// What lies behind the TN_GradientRequest that a callback is given.
struct Request : TN_GradientRequest {
  autodiff::NodeGradient* node;
};

// Runs `body` for a callback, with the graph locked.
template <typename Body>
auto Serve(TN_GradientRequest* request, Body body) {
  autodiff::NodeGradient& n = *static_cast<Request*>(NotNull(request, "the request"))->node;
  const std::unique_lock lock(n.builder.graph().mutex());
  return body(n);
}

void CallCustomGradient(TN_GraphGradientFn callback, void* data, autodiff::NodeGradient& n) {
  autodiff::GradContext& g = n.g;
  GraphBuilder& builder = n.builder;
  std::unique_lock lock(builder.graph().mutex());
  std::vector<TN_GraphGradient> incoming;
  for (int i = 0; i < g.num_outputs(); ++i)
    incoming.push_back(WriteGradient(builder, g.incoming(i)));
  SmallArray<bool> needed(g.num_inputs());
  for (int i = 0; i < g.num_inputs(); ++i) needed[i] = g.Needs(i);
  std::vector<TN_GraphGradient> results(g.num_inputs(), kNoGradient);
  TF_Graph graph = {std::shared_ptr<Graph>(std::shared_ptr<Graph>(), &builder.graph())};
  Request request = {{Wrap(n.node), n.node->graph != &builder.graph(), &graph, incoming.data(),
                      needed.data(), results.data()},
                     &n};
  TF_Status status;
  lock.unlock();
  callback(data, &request, &status);
  lock.lock();
  ThrowIfFailed(status);
  for (int i = 0; i < g.num_inputs(); ++i) {
    Gradient gradient = ReadGradient(builder, results[i]);
    if (gradient.is_sparse() && !gradient.dense_shape && g.Needs(i)) {
      gradient.dense_shape = autodiff::GradientShapeOf(g.x(i), DType::kInt32);
    }
    g.Set(i, std::move(gradient));
  }
}

}  // namespace
}  // namespace tenon::c_api

using namespace tenon;
using namespace tenon::c_api;

TN_GradientKind TN_OpGradientKind(const char* op_type) {
  return Guard(nullptr, [&] {
    const OpDef* def = BuiltinOps().Find(NotNull(op_type, "the op's type"));
    if (def != nullptr && autodiff::IsFunctionalOp(op_type)) return TN_GRADIENT_RULE;
    if (def == nullptr || def->gradient == nullptr) return TN_GRADIENT_MISSING;
    return def->gradient->function == nullptr ? TN_GRADIENT_STOPS : TN_GRADIENT_RULE;
  });
}

void TF_AddGradients(TF_Graph* graph, TF_Output* y, int ny, TF_Output* x, int nx, TF_Output* dx,
                     TF_Status* status, TF_Output* dy) {
  TF_AddGradientsWithPrefix(graph, nullptr, y, ny, x, nx, dx, status, dy);
}

void TF_AddGradientsWithPrefix(TF_Graph* graph, const char* prefix, TF_Output* y, int ny,
                               TF_Output* x, int nx, TF_Output* dx, TF_Status* status,
                               TF_Output* dy) {
  Guard(status, [&] {
    Graph& impl = *NotNull(graph, "the graph")->impl;
    autodiff::Job job(impl);
    const int first_new = impl.num_nodes();
    GraphBuilder builder(impl, ChoosePrefix(impl, prefix));
    autodiff::GradientRequest request = {
        ReadOutputs(impl, y, ny, "ys"), {}, ReadOutputs(impl, x, nx, "xs")};
    const std::span results = Array(dy, nx, "results");
    RequireReachable(request.ys, request.xs);
    request.integers_carry_gradients = std::ranges::any_of(
        request.xs, [](const Output& source) { return Contains(kIntegers, source.dtype()); });
    const std::vector<Output> weights = ReadOutputs(impl, dx, dx == nullptr ? 0 : ny, "weights");
    for (int i = 0; i < ny; ++i) {
      request.seeds.push_back(autodiff::SeedFor(
          builder.Wrap(request.ys[i]), weights.empty() ? Gradient() : builder.Wrap(weights[i])));
    }
    std::vector<TF_Output> found;
    for (const Gradient& gradient : AddGradients(job, builder, std::move(request))) {
      autodiff::Value dense = autodiff::Densify(gradient);
      // Callers expect each result to lie under the prefix.
      if (dense && builder.Use(dense).node->id < first_new)
        dense = autodiff::Op("Identity", {dense});
      found.push_back(dense ? Wrap(builder.Use(dense)) : kNoOutput);
    }
    job.Commit();
    std::ranges::copy(found, results.begin());
  });
}

void TN_AddGradients(TF_Graph* graph, const char* prefix, const TF_Output* ys,
                     const TN_GraphGradient* grad_ys, int num_ys, const TF_Output* xs, int num_xs,
                     const TF_Output* stops, int num_stops, TN_GraphGradient* results,
                     TF_Status* status) {
  Guard(status, [&] {
    Graph& impl = *NotNull(graph, "the graph")->impl;
    std::string scope = prefix == nullptr ? "gradients" : prefix;
    if (scope.ends_with('/')) scope.pop_back();
    RequireValidPrefix(scope);
    autodiff::Job job(impl);
    GraphBuilder builder(impl, std::move(scope));
    autodiff::GradientRequest request = {.ys = {},
                                         .seeds = {},
                                         .xs = ReadOutputs(impl, xs, num_xs, "xs"),
                                         .stops = ReadOutputs(impl, stops, num_stops, "stops")};
    const std::span out = Array(results, num_xs, "results");
    const std::vector<Output> targets = ReadOutputs(impl, ys, num_ys, "ys");
    for (int i = 0; i < num_ys; ++i) {
      if (!autodiff::IsDifferentiable(targets[i].dtype())) continue;
      request.ys.push_back(targets[i]);
      request.seeds.push_back(autodiff::SeedFor(
          builder.Wrap(targets[i]), ReadGradient(builder, grad_ys ? grad_ys[i] : kNoGradient)));
    }
    const std::vector<Gradient> gradients = AddGradients(job, builder, std::move(request));
    job.Commit();
    for (int i = 0; i < num_xs; ++i) out[i] = WriteGradient(builder, gradients[i]);
  });
}

void TN_RegisterGradient(const char* name, TN_GraphGradientFn callback, void* data,
                         void (*free_data)(void*), TF_Status* status) {
  Guard(status, [&] {
    const std::shared_ptr<void> owned = OwnCallbackData(data, free_data);
    NotNull(callback, "the callback");
    autodiff::RegisterGradient(NotNull(name, "the name"), [=](autodiff::NodeGradient& n) {
      CallCustomGradient(callback, owned.get(), n);
    });
  });
}

void TN_UnregisterGradient(const char* name) {
  Guard(nullptr, [&] { autodiff::UnregisterGradient(NotNull(name, "the name")); });
}

TF_Output TN_GradientImport(TN_GradientRequest* request, TF_Output tensor, TF_Status* status) {
  const auto import = [&](autodiff::NodeGradient& n) {
    n.node->graph->CheckOutput(Unwrap(tensor));
    return Wrap(n.builder.Use(n.builder.Wrap(Unwrap(tensor))));
  };
  return Guard(status, [&] { return Serve(request, import); }, kNoOutput);
}

TF_Output TN_GradientImportByName(TN_GradientRequest* request, const char* name,
                                  TF_Status* status) {
  const auto import = [&](autodiff::NodeGradient& n) {
    const Output found = n.node->graph->FindOutput(NotNull(name, "the name"));
    return Wrap(n.builder.Use(n.builder.Wrap(found)));
  };
  return Guard(status, [&] { return Serve(request, import); }, kNoOutput);
}

TF_Output TN_GradientImportEager(TN_GradientRequest* request, TFE_TensorHandle* tensor,
                                 TF_Status* status) {
  const auto import = [&](autodiff::NodeGradient& n) {
    const Tensor value = device::OnHost(NotNull(tensor, "the tensor")->impl.tensor);
    const Output constant = n.builder.Use(n.builder.Constant(value));
    const autodiff::VariableType type = autodiff::TypeOfVariable(value);
    if (type.dtype != DType::kInvalid) {
      n.builder.graph().SetHandle(constant, {{type.dtype, type.shape}});
    }
    return Wrap(constant);
  };
  return Guard(status, [&] { return Serve(request, import); }, kNoOutput);
}

TF_Output TN_GradientDenseOutput(TN_GradientRequest* request, int output, TF_Status* status) {
  const auto densify = [&](autodiff::NodeGradient& n) {
    if (output < 0 || output >= n.g.num_outputs()) {
      Fail(Code::kOutOfRange, "the operation has no output ", output);
    }
    return Wrap(n.builder.Use(n.g.dy(output)));
  };
  return Guard(status, [&] { return Serve(request, densify); }, kNoOutput);
}

TF_Operation* TN_GradientCall(TN_GradientRequest* request, const TF_Function* function,
                              const TF_Output* inputs, int num_inputs, TF_Status* status) {
  const auto call = [&](autodiff::NodeGradient& n) {
    autodiff::Values arguments;
    for (const Output& input : ReadOutputs(n.builder.graph(), inputs, num_inputs, "inputs")) {
      arguments.push_back(n.builder.Wrap(input));
    }
    return Wrap(n.builder.AddCall(NotNull(function, "the function")->impl, arguments));
  };
  return Guard(status, [&] { return Serve(request, call); });
}
