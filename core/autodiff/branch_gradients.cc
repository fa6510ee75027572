// The gradient of If and Case is an If or Case on the same selector.
//
// The forward node gives the intermediate values of all its branches; those of a branch that is not
// taken are stand-ins. Every backward branch takes them all, and uses its own.
#include <algorithm>
#include <deque>

#include "core/autodiff/body_gradient.h"
#include "core/autodiff/function_cache.h"
#include "core/autodiff/functional_rules.h"
#include "core/autodiff/trace.h"

namespace tenon::autodiff {
namespace {

using Functions = std::vector<std::shared_ptr<const Function>>;

struct BranchDerivative {
  Functions forward;
  std::vector<DType> new_outputs;
  // These take the seeds, the saved values, and a Blueprint for each form that is not none.
  Functions backward;
  std::vector<int> seeds;
  std::vector<Saved> saved;
  std::vector<GradientForm> forms;
};

bool SamePlace(const Saved& a, const Saved& b) {
  return a.is_argument == b.is_argument && a.index == b.index;
}

Output StandIn(GraphBuilder& builder, DType dtype) {
  if (dtype == DType::kVariant) return {builder.AddNode("OptionalNone", {}, {}), 0};
  if (dtype == DType::kResource) {
    return {builder.AddNode("FakeParam", {}, {{"dtype", dtype}, {"shape", Shape{}}}), 0};
  }
  return GraphBuilder::OutputOf(builder.Constant(Tensor::Zeros(dtype, {})));
}

class BranchDeriver {
 public:
  explicit BranchDeriver(NodeGradient& n) : n_(n), owner_(*n.node->graph) {}

  BranchDerivative Derive(std::span<const FunctionName> branches,
                          std::span<const std::vector<TensorFacts>> facts) {
    const Bits needed = NeededInputs(n_.g, 1);
    const BodyGradient::Request request = {needed, OutputsWithGradients(n_.g),
                                           Bits(needed.size(), true)};
    derivative_.forms.resize(needed.size());
    std::deque<BodyGradient> bodies;
    std::vector<Backward> backwards;
    for (size_t i = 0; i < branches.size(); ++i) {
      BodyGradient& body = bodies.emplace_back(n_.job, owner_, branches[i], facts[i]);
      AddStandIns(body);
      backwards.push_back(body.MakeBackward(
          request, [&](const Output& value) { return body.SaveAsResult(value); }));
      Include(body, backwards.back());
    }
    for (size_t i = 0; i < branches.size(); ++i) {
      AddStandIns(bodies[i]);
      derivative_.forward.push_back(bodies[i].MakeForward());
      derivative_.backward.push_back(MakeBackwardBranch(branches[i].name, backwards[i]));
    }
    return std::move(derivative_);
  }

 private:
  DType OutputDType(int index) const {
    const int own = n_.g.num_outputs();
    return index < own ? n_.g.output_dtype(index) : derivative_.new_outputs[index - own];
  }

  void AddStandIns(BodyGradient& body) const {
    std::vector<Output>& results = body.results();
    while (results.size() < n_.g.num_outputs() + derivative_.new_outputs.size()) {
      results.push_back(StandIn(body.builder(), OutputDType(static_cast<int>(results.size()))));
    }
  }

  void Include(BodyGradient& body, const Backward& backward) {
    BranchDerivative& all = derivative_;
    for (size_t i = n_.g.num_outputs() + all.new_outputs.size(); i < body.results().size(); ++i) {
      all.new_outputs.push_back(body.results()[i].dtype());
    }
    for (const int seed : backward.seeds) {
      if (std::ranges::count(all.seeds, seed) == 0) all.seeds.push_back(seed);
    }
    for (const Saved& saved : backward.saved) {
      if (FindSaved(saved) == all.saved.size()) all.saved.push_back(saved);
    }
    for (size_t i = 0; i < all.forms.size(); ++i) {
      all.forms[i] = GradientForm::Join(all.forms[i], backward.forms[i]);
    }
  }

  size_t FindSaved(const Saved& saved) const {
    const auto is_same = [&](const Saved& other) { return SamePlace(saved, other); };
    return std::ranges::find_if(derivative_.saved, is_same) - derivative_.saved.begin();
  }

  std::shared_ptr<const Function> MakeBackwardBranch(const std::string& name,
                                                     const Backward& backward) const {
    const BranchDerivative& all = derivative_;
    Graph graph(owner_.ops());
    GraphBuilder builder(graph);
    Values arguments;
    for (const int seed : all.seeds) {
      arguments.push_back(
          builder.AddArgument("result_gradient", n_.g.incoming(seed).values.dtype()));
    }
    for (const Saved& saved : all.saved) {
      const DType dtype =
          saved.is_argument ? n_.g.dtype(saved.index + 1) : OutputDType(saved.index);
      arguments.push_back(builder.AddArgument("saved", dtype));
    }
    const std::vector<Gradient> gradients = CallBackward(
        builder, backward,
        [&](int seed) { return arguments[std::ranges::find(all.seeds, seed) - all.seeds.begin()]; },
        [&](const Saved& saved) { return arguments[all.seeds.size() + FindSaved(saved)]; });
    Values results;
    for (int i = 0; i < all.forms.size(); ++i) {
      const GradientForm& form = all.forms[i];
      if (form.is_none()) continue;
      arguments.push_back(
          builder.AddArgument("blueprint", BlueprintDType(n_.g.dtype(i + 1), form)));
      Flatten(Conform(gradients[i], form, arguments.back()), results);
    }
    return FinishFunction(builder, NewFunctionName("__branch_gradient", name), arguments, results);
  }

  NodeGradient& n_;
  const Graph& owner_;
  BranchDerivative derivative_;
};

// Adds the functions to the graph, and names them as the op's attributes.
Attrs BranchAttrs(Graph& graph, bool is_case, const Functions& functions) {
  std::vector<FunctionName> names;
  for (const auto& function : functions) {
    graph.AddFunctionWithCallees(function);
    names.push_back({function->name(), {}});
  }
  if (is_case) return {{"branches", std::move(names)}};
  return {{"then_branch", names[0]}, {"else_branch", names[1]}};
}

std::vector<Gradient> AddBackwardNode(NodeGradient& n, bool is_case,
                                      const BranchDerivative& derivative) {
  Values inputs = {n.g.x(0)};
  for (const int seed : derivative.seeds) inputs.push_back(n.g.dy(seed));
  for (const Saved& saved : derivative.saved) {
    inputs.push_back(saved.is_argument ? n.g.x(saved.index + 1)
                                       : n.builder.Wrap({n.node, saved.index}));
  }
  std::vector<Shape> shapes;
  for (int i = 0; i < derivative.forms.size(); ++i) {
    const GradientForm& form = derivative.forms[i];
    if (form.is_none()) continue;
    inputs.push_back(Blueprint(n.g.x(i + 1), form));
    AppendStaticShapes(form, GradientTypeOf(n.g.x(i + 1)).shape, shapes);
  }
  if (shapes.empty()) return std::vector<Gradient>(derivative.forms.size());

  Attrs attrs = BranchAttrs(n.builder.graph(), is_case, derivative.backward);
  const auto call = derivative.backward[0]->MakeCall();
  attrs.Set("Tin", DTypesOf(call->inputs));
  attrs.Set("Tout", DTypesOf(call->outputs));
  attrs.Set("output_shapes", std::move(shapes));
  const bool is_stateful = std::ranges::any_of(derivative.backward, &Function::is_stateful);
  const std::string op = StrCat(is_stateful ? "" : "Stateless", is_case ? "Case" : "If");
  return Unflatten(derivative.forms, n.builder.Apply(op, inputs, std::move(attrs)));
}

}  // namespace

void BranchGradient(NodeGradient& n) {
  Graph& owner = *n.node->graph;
  const TypedOp& op = n.g.op();
  const bool is_case = op.name.ends_with("Case");
  const std::vector<FunctionName> branches = CalledFunctions(op);
  std::string key =
      StrCat("branches", KeyOf(NeededInputs(n.g, 1)), KeyOf(OutputsWithGradients(n.g)));
  std::vector<std::vector<TensorFacts>> facts;
  for (const FunctionName& branch : branches) {
    CheckSignature(owner, branch, std::span(op.inputs).subspan(1), op.outputs);
    key += KeyOf(facts.emplace_back(ArgumentFacts(owner, branch, InputFacts(n.g, 1))));
  }
  const auto derivative = Cached<BranchDerivative>(
      owner, branches, std::move(key), [&] { return BranchDeriver(n).Derive(branches, facts); });
  if (!derivative->new_outputs.empty()) {
    AppendOutputs(n,
                  {.op = "", .name = "", .attrs = BranchAttrs(owner, is_case, derivative->forward)},
                  "Tout", derivative->new_outputs);
  }
  SetInputGradients(n, 1, AddBackwardNode(n, is_case, *derivative));
}

}  // namespace tenon::autodiff
