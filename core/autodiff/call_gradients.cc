#include "core/autodiff/call_gradients.h"

#include <algorithm>
#include <array>

#include "core/autodiff/function_cache.h"
#include "core/autodiff/functional_rules.h"
#include "core/autodiff/trace.h"

namespace tenon::autodiff {
namespace {

// Saved values stop multiplying after two or three rounds, however deeply control flow nests.
constexpr int kMaxHigherOrderRounds = 16;

// The backward function for gradients of every value that the forward function gives. That may
// need more values, which then have gradients too.
Backward MakeHigherOrder(BodyGradient& body, BodyGradient::Request request) {
  const auto save = [&](const Output& value) { return body.SaveAsResult(value); };
  const auto seed_new_results = [&] {
    const Dependencies dependencies = body.dependencies();
    bool has_more = false;
    for (size_t i = request.seeded.size(); i < dependencies.size(); ++i) {
      request.seeded.push_back(body.results()[i].dtype() != DType::kResource &&
                               Intersect(dependencies[i], request.needed));
      has_more |= request.seeded.back();
    }
    return has_more;
  };
  seed_new_results();
  for (int round = 0; round < kMaxHigherOrderRounds; ++round) {
    Backward backward = body.MakeBackward(request, save);
    if (!seed_new_results()) return backward;
  }
  Fail(Code::kUnimplemented, "higher-order gradients of this function need ever more values");
}

CallDerivative Derive(Job& job, const Graph& owner, const FunctionName& function,
                      const CallRequest& request) {
  BodyGradient body(job, owner, function, request.arguments);
  BodyGradient::Request body_request = {request.needed, request.seeded,
                                        Bits(request.needed.size(), true)};
  CallDerivative derivative;
  for (size_t i = 0; i < body.results().size(); ++i) {
    const Output source = SourceOf(body.results()[i]);
    const auto index = std::ranges::find(body.arguments(), source) - body.arguments().begin();
    const bool is_handed_back = source.dtype() == DType::kResource && index < request.needed.size();
    derivative.handed_back.push_back(is_handed_back ? static_cast<int>(index) : -1);
    const bool has_no_type =
        GradientTypeOf(body.builder().Wrap(body.results()[i])).dtype == DType::kInvalid;
    if (is_handed_back || has_no_type) body_request.seeded[i] = false;
  }
  derivative.first_order = body.MakeBackward(
      body_request, [&](const Output& value) { return body.SaveAsResult(value); });
  if (request.higher_order) derivative.higher_order = MakeHigherOrder(body, body_request);
  derivative.forward = body.MakeForward();
  return derivative;
}

// The library names a function that takes the inputs and the outputs' gradients.
void CallRegisteredGradient(NodeGradient& n, const FunctionName& function,
                            const std::string& gradient) {
  Values inputs;
  for (int i = 0; i < n.g.num_inputs(); ++i) inputs.push_back(n.g.x(i));
  for (const Value& dy : n.g.dys()) inputs.push_back(dy);
  const Values results = n.builder.Apply(gradient, inputs, function.attrs);
  Require(results.size() == n.g.num_inputs(), "its gradient function '", gradient, "' gives ",
          results.size(), " results for ", n.g.num_inputs(), " inputs");
  for (int i = 0; i < results.size(); ++i) n.g.Set(i, results[i]);
}

// Makes the node call the forward function.
void RewriteCall(NodeGradient& n, const std::shared_ptr<const Function>& forward) {
  n.node->graph->AddFunctionWithCallees(forward);
  const std::vector<DType> dtypes = DTypesOf(forward->MakeCall()->outputs);
  const auto added = std::span(dtypes).subspan(n.node->num_outputs());
  NodeSpec change = {.op = "", .name = ""};
  if (IsDirectCall(*n.node->op)) {
    change.op = forward->name();
    return AppendOutputs(n, std::move(change), "", added);
  }
  if (n.node->op->name == "SymbolicGradient") change.op = "StatefulPartitionedCall";
  change.attrs.Set("f", FunctionName{forward->name(), {}});
  AppendOutputs(n, std::move(change), "Tout", added);
}

}  // namespace

std::shared_ptr<const CallDerivative> DifferentiateCall(Job& job, const Graph& owner,
                                                        const FunctionName& function,
                                                        const CallRequest& request) {
  std::string key = StrCat("call", request.higher_order, KeyOf(request.needed),
                           KeyOf(request.seeded), KeyOf(request.arguments));
  return Cached<CallDerivative>(owner, {&function, 1}, std::move(key),
                                [&] { return Derive(job, owner, function, request); });
}

void CallGradient(NodeGradient& n) {
  Graph& owner = *n.node->graph;
  const TypedOp& op = n.g.op();
  FunctionName function = CalledFunctions(op).front();
  if (!IsDirectCall(op) && op.name == "SymbolicGradient") {
    const auto expanded = ExpandSymbolicGradient(n.job, owner, op);
    owner.AddFunctionWithCallees(expanded);
    function = {expanded->name(), {}};
  }
  if (const auto found = owner.gradients().find(function.name); found != owner.gradients().end()) {
    return CallRegisteredGradient(n, function, found->second);
  }

  CheckSignature(owner, function, op.inputs, op.outputs);
  const auto derivative = DifferentiateCall(n.job, owner, function,
                                            {NeededInputs(n.g, 0), OutputsWithGradients(n.g),
                                             ArgumentFacts(owner, function, InputFacts(n.g, 0))});
  const bool is_complete =
      owner.FindFunction(function.name)->attrs().Has("backward_function_name") &&
      derivative->forward->MakeCall()->outputs.size() == op.outputs.size();
  if (!is_complete) RewriteCall(n, derivative->forward);
  std::vector<Gradient> gradients = CallBackward(
      n.builder, derivative->first_order, [&](int result) { return n.g.dy(result); },
      [&](const Saved& saved) {
        return saved.is_argument ? n.g.x(saved.index) : n.builder.Wrap({n.node, saved.index});
      });
  for (int i = 0; i < n.g.num_outputs(); ++i) {
    const int argument = derivative->handed_back[i];
    if (argument < 0) continue;
    gradients[argument] = Accumulate(std::array{gradients[argument], n.g.incoming(i)});
  }
  SetInputGradients(n, 0, std::move(gradients));
}

std::shared_ptr<const Function> ExpandSymbolicGradient(Job& job, const Graph& owner,
                                                       const TypedOp& op) {
  const FunctionName& function = op.attrs.Function("f");
  const Job::Nesting nesting(job, StrCat("the gradient of ", function.name));
  Graph graph(owner.ops());
  graph.functions() = owner.functions();
  graph.gradients() = owner.gradients();
  GraphBuilder builder(graph, "gradients");
  Values arguments;
  for (const Port& port : op.inputs) arguments.push_back(builder.AddArgument("input", port.dtype));
  Require(op.outputs.size() <= arguments.size(), "it has more outputs than inputs");
  const auto xs = std::span(arguments).first(op.outputs.size());
  const auto dys = std::span(arguments).subspan(xs.size());
  const Values ys = builder.Apply(function.name, xs, function.attrs);
  Require(ys.size() == dys.size(), "'", function.name, "' has ", ys.size(), " results, but ",
          dys.size(), " gradients are given");

  GradientRequest request;
  for (const Value& x : xs) request.xs.push_back(GraphBuilder::OutputOf(x));
  for (size_t i = 0; i < ys.size(); ++i) {
    if (!IsDifferentiable(ys[i].dtype())) continue;
    request.ys.push_back(GraphBuilder::OutputOf(ys[i]));
    request.seeds.push_back(SeedFor(ys[i], dys[i]));
  }
  const std::vector<Gradient> gradients = AddGradients(job, builder, std::move(request));
  Values results;
  for (size_t i = 0; i < xs.size(); ++i) {
    // A resource's gradient has the dtype that the op declares, which nothing else here tells.
    const DType dtype = op.outputs[i].dtype;
    const GradientForm dense = {GradientForm::Kind::kDense, dtype};
    results.push_back(gradients[i] ? Densify(gradients[i])
                                   : Conform({}, dense, Blueprint(xs[i], dense)).values);
    Require(results.back().dtype() == dtype, "output ", i, " is declared ", dtype,
            ", but the gradient is ", results.back().dtype());
  }
  return FinishFunction(builder, NewFunctionName("__gradient", function.name), arguments, results);
}

}  // namespace tenon::autodiff
