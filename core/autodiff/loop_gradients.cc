// The gradient of While is a While that runs as many times.
//
// The forward body pushes each value that the gradient needs onto a list, and the backward body
// pops it. The backward loop carries the gradients of the variables that change, and sums those of
// the invariants. Sparse ones are collected in lists, and made dense once at the end: TensorFlow's
// are dense too.
#include <algorithm>
#include <array>

#include "core/autodiff/body_gradient.h"
#include "core/autodiff/function_cache.h"
#include "core/autodiff/functional_rules.h"
#include "core/autodiff/trace.h"

namespace tenon::autodiff {
namespace {

// TensorFlow differentiates only loops whose first variables are a counter and a limit.
constexpr int kBackwardCounter = 0;
constexpr int kBackwardLimit = 1;
constexpr int kFirstBackwardSeed = 2;

struct LoopFunctions {
  std::shared_ptr<const Function> condition;
  std::shared_ptr<const Function> body;
};

struct LoopDerivative {
  LoopFunctions forward;
  // The variables that the forward loop gains: lists of these dtypes, or a counter for kInvalid.
  std::vector<DType> new_variables;
  int counter = 0;  // An int32 variable that each iteration raises by one.
  Bits is_invariant;

  // After the counter and the limit, its variables are: the gradients of `carried`; the saved
  // values, which are invariants (as arguments) or lists (as results); and for each invariant with
  // a gradient, a sum, or lists of values and of indices.
  LoopFunctions backward;
  std::vector<int> carried;
  std::vector<Saved> saved;
  std::vector<GradientForm> sums;  // One for each forward variable.
  std::vector<Shape> backward_shapes;
};

Value NewList(Builder& builder, DType dtype) {
  const Value unknown = builder.Constant(Tensor::Scalar<int32_t>(-1));
  return Op("EmptyTensorList", {unknown, unknown}, {{"element_dtype", dtype}});
}

Value Push(const Value& list, const Value& item) { return Op("TensorListPushBack", {list, item}); }

Value JoinList(const Value& list, DType dtype) {
  return Op("TensorListConcatV2", {list, -1, Tensor(DType::kInt64, {0})},
            {{"element_dtype", dtype}});
}

// Such a table declares no rows, and has no dense gradient.
bool IsOfGrowingTable(const Gradient& sparse) {
  const std::optional<Ints> shape = sparse.dense_shape.ints();
  return shape && !shape->empty() && shape->front() == 0;
}

Bits InvariantsOf(std::span<const Output> arguments, std::span<const Output> results) {
  Bits is_invariant;
  for (size_t i = 0; i < arguments.size(); ++i) {
    is_invariant.push_back(SourceOf(results[i]) == arguments[i]);
  }
  return is_invariant;
}

// What holds of each variable in every iteration.
std::vector<TensorFacts> LoopFacts(NodeGradient& n, const FunctionName& function) {
  const auto body = Instantiate(*n.node->graph, function);
  const Bits is_invariant = InvariantsOf(body->arguments, body->results);
  const std::span<const Shape> declared = n.g.attrs().Shapes("output_shapes");
  std::vector<TensorFacts> facts = InputFacts(n.g, 0);
  for (size_t i = 0; i < facts.size(); ++i) {
    if (is_invariant[i]) continue;
    facts[i].shape = i < declared.size() ? declared[i] : Shape::UnknownRank();
    if (n.g.dtype(static_cast<int>(i)) != DType::kResource) facts[i].handle.clear();
  }
  std::vector<TensorFacts> settled = ArgumentFacts(*n.node->graph, function, facts);
  for (size_t i = 0; i < facts.size(); ++i) {
    // The shapes of a body's arguments may be only those of the first iteration.
    if (!is_invariant[i]) settled[i].shape = facts[i].shape;
  }
  return settled;
}

class LoopDeriver {
 public:
  LoopDeriver(NodeGradient& n, std::span<const FunctionName> functions,
              std::span<const TensorFacts> facts)
      : n_(n),
        functions_(functions),
        facts_(facts),
        body_(n.job, *n.node->graph, functions[1], facts) {}

  LoopDerivative Derive() {
    derivative_.is_invariant = InvariantsOf(body_.arguments(), body_.results());
    const Backward backward =
        body_.MakeBackward(ChooseGradients(), [&](const Output& value) { return Save(value); });
    derivative_.counter = FindOrAddCounter();
    derivative_.saved = backward.saved;
    derivative_.sums = backward.forms;
    for (const int i : derivative_.carried) derivative_.sums[i] = {};
    derivative_.forward = {MakeForwardCondition(), body_.MakeForward()};
    MakeBackwardLoop(backward);
    return std::move(derivative_);
  }

 private:
  // A variable matters if it lies between an input that needs a gradient and an output that has
  // one.
  BodyGradient::Request ChooseGradients() {
    const Dependencies reach = Iterated(body_.dependencies());
    const Bits& is_invariant = derivative_.is_invariant;
    const Bits needed = NeededInputs(n_.g, 0);
    const Bits has_gradient = OutputsWithGradients(n_.g);
    Bits is_useful(needed.size());
    for (size_t i = 0; i < needed.size(); ++i) {
      if (has_gradient[i] && !is_invariant[i]) Unite(is_useful, reach[i]);
    }
    BodyGradient::Request request = {.needed = {}, .seeded = {}, .at_hand = is_invariant};
    for (int i = 0; i < needed.size(); ++i) {
      request.needed.push_back(is_useful[i] && Intersect(reach[i], needed));
      // An invariant list's gradient is carried too, so that the body can add to single items.
      const bool is_summed = is_invariant[i] && n_.g.dtype(i) != DType::kVariant;
      request.seeded.push_back(request.needed.back() && !is_summed);
      if (request.seeded.back()) derivative_.carried.push_back(i);
    }
    request.dense = request.seeded;
    return request;
  }

  // If variable `i` becomes op(itself, operand), that node.
  const Node* UpdateOf(int i, std::string_view op) {
    const Node* node = SourceOf(body_.results()[i]).node;
    const bool updates = node->op->name == op && SourceOf(node->inputs[0]) == body_.arguments()[i];
    return updates ? node : nullptr;
  }

  int AddVariable(DType item_dtype, const Value& argument, const Value& result) {
    derivative_.new_variables.push_back(item_dtype);
    body_.arguments().push_back(GraphBuilder::OutputOf(argument));
    body_.results().push_back(GraphBuilder::OutputOf(result));
    return static_cast<int>(body_.results().size()) - 1;
  }

  Saved Save(const Output& value) {
    for (int i = 0; i < facts_.size(); ++i) {
      if (derivative_.is_invariant[i] && body_.arguments()[i] == value) return {true, i};
    }
    saved_dtypes_.push_back(value.dtype());
    for (int i = 0; i < facts_.size(); ++i) {
      const Node* push = UpdateOf(i, "TensorListPushBack");
      if (push != nullptr && SourceOf(push->inputs[1]) == value) return {false, i};
    }
    const Value list = body_.builder().AddArgument("saved", DType::kVariant, {.shape = {}});
    return {false, AddVariable(value.dtype(), list, Push(list, body_.builder().Wrap(value)))};
  }

  int FindOrAddCounter() {
    for (int i = 0; i < facts_.size(); ++i) {
      const Node* add = UpdateOf(i, "AddV2");
      if (add == nullptr || n_.g.dtype(i) != DType::kInt32 || !facts_[i].shape.is_scalar())
        continue;
      const Value step = body_.builder().Wrap(add->inputs[1]);
      if (step.shape().is_scalar() && step.ints() == Ints{1}) return i;
    }
    const Value counter = body_.builder().AddArgument("counter", DType::kInt32, {.shape = {}});
    return AddVariable(DType::kInvalid, counter, counter + 1);
  }

  // The same condition, with arguments for the new variables.
  std::shared_ptr<const Function> MakeForwardCondition() {
    BodyGradient condition(n_.job, *n_.node->graph, functions_[0], facts_);
    for (size_t i = facts_.size(); i < body_.arguments().size(); ++i) {
      const Value unused = condition.builder().AddArgument("unused", body_.arguments()[i].dtype());
      condition.arguments().push_back(GraphBuilder::OutputOf(unused));
    }
    return condition.MakeForward();
  }

  void MakeBackwardLoop(const Backward& backward) {
    Graph graph(n_.node->graph->ops());
    GraphBuilder builder(graph);
    Values arguments;
    const auto add_variable = [&](const char* name, DType dtype, const TensorFacts& facts) {
      derivative_.backward_shapes.push_back(facts.shape);
      return arguments.emplace_back(builder.AddArgument(name, dtype, facts));
    };
    const TensorFacts scalar = {.shape = {}};
    const auto gradient_type = [&](int i) {
      return GradientTypeOf(body_.builder().Wrap(body_.arguments()[i]));
    };

    Values results = {add_variable("counter", DType::kInt32, scalar) + 1,
                      add_variable("limit", DType::kInt32, scalar)};
    for (const int i : derivative_.carried) {
      add_variable("gradient", gradient_type(i).dtype, {.shape = gradient_type(i).shape});
    }
    Values saved;
    Values next_saved;
    auto next_dtype = saved_dtypes_.begin();
    for (const auto [is_invariant, i] : backward.saved) {
      if (is_invariant) {
        saved.push_back(add_variable("invariant", n_.g.dtype(i), facts_[i]));
        next_saved.push_back(saved.back());
        continue;
      }
      const Values popped =
          OpN("TensorListPopBack", {add_variable("saved", DType::kVariant, scalar), -1},
              {{"element_dtype", *next_dtype++}});
      next_saved.push_back(popped[0]);
      saved.push_back(popped[1]);
    }
    const std::vector<int>& carried = derivative_.carried;
    const std::vector<Gradient> gradients = CallBackward(
        builder, backward,
        [&](int i) {
          return arguments[kFirstBackwardSeed + std::ranges::find(carried, i) - carried.begin()];
        },
        [&](const Saved& place) { return saved[&place - backward.saved.data()]; });

    for (const int i : carried) results.push_back(gradients[i].values);
    results.insert(results.end(), next_saved.begin(), next_saved.end());
    for (int i = 0; i < gradients.size(); ++i) {
      const GradientForm& form = derivative_.sums[i];
      if (form.is_sparse()) {
        results.push_back(
            Push(add_variable("values", DType::kVariant, scalar), gradients[i].values));
        results.push_back(
            Push(add_variable("indices", DType::kVariant, scalar), gradients[i].indices));
      } else if (!form.is_none()) {
        const Value sum = add_variable("sum", form.dtype, {.shape = gradient_type(i).shape});
        results.push_back(Accumulate(std::array{Gradient(sum), gradients[i]}).values);
      }
    }
    const std::string& name = functions_[1].name;
    derivative_.backward = {
        MakeBackwardCondition(arguments, NewFunctionName("__loop_gradient_condition", name)),
        FinishFunction(builder, NewFunctionName("__loop_gradient", name), arguments, results)};
  }

  std::shared_ptr<const Function> MakeBackwardCondition(const Values& variables,
                                                        std::string name) const {
    Graph graph(n_.node->graph->ops());
    GraphBuilder builder(graph);
    Values arguments;
    for (const Value& variable : variables) {
      arguments.push_back(
          builder.AddArgument("variable", variable.dtype(), {.shape = variable.shape()}));
    }
    const Value goes_on = Op("Less", {arguments[kBackwardCounter], arguments[kBackwardLimit]});
    return FinishFunction(builder, std::move(name), arguments, {&goes_on, 1});
  }

  NodeGradient& n_;
  std::span<const FunctionName> functions_;
  std::span<const TensorFacts> facts_;
  BodyGradient body_;
  std::vector<DType> saved_dtypes_;  // Of the items of each saved list.
  LoopDerivative derivative_;
};

// Adds the functions to the graph, and names them as the op's attributes.
Attrs LoopAttrs(Graph& graph, const LoopFunctions& functions) {
  graph.AddFunctionWithCallees(functions.condition);
  graph.AddFunctionWithCallees(functions.body);
  return {{"cond", FunctionName{functions.condition->name(), {}}},
          {"body", FunctionName{functions.body->name(), {}}}};
}

void RewriteLoop(NodeGradient& n, const LoopDerivative& derivative) {
  Graph& graph = *n.node->graph;
  GraphBuilder builder(graph, n.builder.scope());
  NodeSpec change = {.op = "", .name = "", .attrs = LoopAttrs(graph, derivative.forward)};
  std::vector<DType> dtypes;
  for (const DType dtype : derivative.new_variables) {
    const Value initial = dtype == DType::kInvalid ? builder.Constant(Tensor::Scalar<int32_t>(0))
                                                   : NewList(builder, dtype);
    change.inputs.push_back(GraphBuilder::OutputOf(initial));
    dtypes.push_back(initial.dtype());
  }
  AppendOutputs(n, std::move(change), "T", dtypes);
}

std::vector<Gradient> AddBackwardLoop(NodeGradient& n, const LoopDerivative& derivative) {
  GraphBuilder& builder = n.builder;
  std::vector<Gradient> gradients(n.g.num_inputs());
  if (derivative.carried.empty()) return gradients;

  const Value iterations =
      builder.Wrap({n.node, derivative.counter}) - builder.Wrap(n.node->inputs[derivative.counter]);
  Values inputs = {builder.Constant(Tensor::Scalar<int32_t>(0)), iterations};
  for (const int i : derivative.carried) inputs.push_back(n.g.dy(i));
  for (const auto [is_invariant, i] : derivative.saved) {
    inputs.push_back(is_invariant ? n.g.x(i) : builder.Wrap({n.node, i}));
  }
  const size_t first_sum = inputs.size();
  for (int i = 0; i < gradients.size(); ++i) {
    const GradientForm& form = derivative.sums[i];
    if (form.is_none()) continue;
    const Gradient zero = gradients[i] = Conform({}, form, Blueprint(n.g.x(i), form));
    if (form.is_sparse()) {
      // An item without rows gives the lists a shape even if the loop never runs.
      inputs.push_back(Push(NewList(builder, form.dtype), zero.values));
      inputs.push_back(Push(NewList(builder, form.index_dtype), zero.indices));
    } else {
      inputs.push_back(zero.values);
    }
  }

  Attrs attrs = LoopAttrs(builder.graph(), derivative.backward);
  attrs.Set("output_shapes", derivative.backward_shapes);
  const char* op = derivative.backward.body->is_stateful() ? "While" : "StatelessWhile";
  const Values outputs = builder.Apply(op, inputs, std::move(attrs));
  auto next = outputs.begin() + kFirstBackwardSeed;
  for (const int i : derivative.carried) gradients[i] = *next++;
  next = outputs.begin() + static_cast<ptrdiff_t>(first_sum);
  for (int i = 0; i < gradients.size(); ++i) {
    const GradientForm& form = derivative.sums[i];
    if (form.is_sparse()) {
      gradients[i].values = JoinList(*next++, form.dtype);
      gradients[i].indices = JoinList(*next++, form.index_dtype);
      if (!IsOfGrowingTable(gradients[i])) gradients[i] = Densify(gradients[i]);
    } else if (!form.is_none()) {
      gradients[i] = *next++;
    }
  }
  return gradients;
}

}  // namespace

void LoopGradient(NodeGradient& n) {
  const Graph& owner = *n.node->graph;
  const TypedOp& op = n.g.op();
  const std::vector<FunctionName> functions = CalledFunctions(op);
  CheckSignature(owner, functions[1], op.inputs, op.outputs);
  Require(Instantiate(owner, functions[0])->arguments.size() == op.inputs.size(),
          "the arguments of function '", functions[0].name, "' do not match the node's inputs");
  const std::vector<TensorFacts> facts = LoopFacts(n, functions[1]);
  std::string key =
      StrCat("loop", KeyOf(NeededInputs(n.g, 0)), KeyOf(OutputsWithGradients(n.g)), KeyOf(facts));
  const auto derivative = Cached<LoopDerivative>(
      owner, functions, std::move(key), [&] { return LoopDeriver(n, functions, facts).Derive(); });
  if (!derivative->new_variables.empty() && !derivative->carried.empty())
    RewriteLoop(n, *derivative);

  std::vector<Gradient> gradients = AddBackwardLoop(n, *derivative);
  for (int i = 0; i < gradients.size(); ++i) {
    const bool is_carried = std::ranges::count(derivative->carried, i) > 0;
    if (!derivative->is_invariant[i] || is_carried || !n.g.Needs(i)) continue;
    gradients[i] = Accumulate(std::array{gradients[i], n.g.incoming(i)});
  }
  SetInputGradients(n, 0, std::move(gradients));
}

}  // namespace tenon::autodiff
