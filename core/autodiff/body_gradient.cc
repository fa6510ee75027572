#include "core/autodiff/body_gradient.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <random>
#include <unordered_map>
#include <unordered_set>

#include "core/autodiff/graph_gradients.h"
#include "core/autodiff/trace.h"
#include "core/graph/confinement.h"

namespace tenon::autodiff {
namespace {

// A larger constant is passed to the backward function, rather than written out twice in a file.
constexpr size_t kMaxCopiedConstantBytes = 64 << 10;

// Starts anywhere, so that names differ from those that another process left in a file.
int64_t NewFunctionNumber() {
  static std::atomic<int64_t> next = 100'000'000 + std::random_device()() % 800'000'000;
  return next++;
}

// "f" for "__inference_f_12".
std::string BaseName(std::string_view name) {
  constexpr std::string_view kPrefix = "__inference_";
  if (name.starts_with(kPrefix)) name.remove_prefix(kPrefix.size());
  const size_t last = name.find_last_not_of("0123456789");
  if (last != std::string_view::npos && last > 0 && name[last] == '_') name = name.substr(0, last);
  return std::string(name);
}

// Such ops are cheaper to run in the forward function than their input is to keep.
bool Summarizes(std::string_view op) {
  constexpr std::array<std::string_view, 5> kOps = {"Rank", "Shape", "Size",
                                                    "TensorListElementShape", "TensorListLength"};
  return std::ranges::count(kOps, op) > 0;
}

std::vector<const Node*> NodesWithEffects(const Graph& graph) {
  std::vector<const Node*> nodes;
  for (int id = 0; id < graph.num_nodes(); ++id) {
    const OpDef* def = graph.node(id)->op->def;
    if (def != nullptr && def->spec.effect >= Effect::kWritesVariables) {
      nodes.push_back(graph.node(id));
    }
  }
  return nodes;
}

// Builds a backward function. A value of the forward graph that it uses becomes an argument.
class BackwardBuilder final : public GraphBuilder {
 public:
  struct Capture {
    Output forward;
    Value argument;
  };

  BackwardBuilder(Graph& graph, GraphBuilder& forward, std::vector<Output> at_hand)
      : GraphBuilder(graph, "gradients"), forward_(forward), at_hand_(std::move(at_hand)) {}

  const std::vector<Capture>& captures() const { return captures_; }

  Output Use(const Value& value) override {
    if (OutputOf(value).node->graph == &graph()) return OutputOf(value);
    const Output source = SourceOf(OutputOf(value));
    Output& used = used_[{source.node, source.index}];
    if (used.node != nullptr) return used;
    const Tensor& known = FactsOf(value).value;
    if (known && IsPlain(known.dtype()) && known.bytes() <= kMaxCopiedConstantBytes) {
      return used = OutputOf(Constant(known));
    }
    captures_.push_back({source, AddArgument("saved", source.dtype(), FactsOf(value))});
    return used = OutputOf(captures_.back().argument);
  }

  Values Apply(std::string_view op, std::span<const Value> inputs, Attrs attrs) override {
    if (inputs.size() == 1 && Summarizes(op)) {
      const Output source = SourceOf(OutputOf(inputs[0]));
      if (source.node->graph != &graph() && std::ranges::count(at_hand_, source) == 0) {
        return WrapOutputs(AddToForward(op, source, std::move(attrs)));
      }
    }
    if (op == "AddN" && inputs[0].dtype() == DType::kVariant) return {AddLists(inputs)};
    return GraphBuilder::Apply(op, inputs, std::move(attrs));
  }

 private:
  // The gradient of reading an item is a whole list with one item set. Adding that item in place
  // keeps a loop over a list linear.
  Value AddLists(std::span<const Value> terms) {
    Values whole;
    std::vector<const Node*> single;
    for (const Value& term : terms) {
      const Node* node = OutputOf(term).node;
      if (node->op->name == "TensorListSetItem" &&
          node->inputs[0].node->op->name == "TensorListReserve" &&
          node->inputs[2].dtype() != DType::kVariant && !whole.empty()) {
        single.push_back(node);
      } else {
        whole.push_back(term);
      }
    }
    Value sum = whole.size() == 1 ? whole[0] : GraphBuilder::Apply("AddN", whole, {}).front();
    for (const Node* node : single) {
      const Value index = Wrap(node->inputs[1]);
      const Value item = Wrap(node->inputs[2]);
      const Value before =
          Op("TensorListGetItem", {sum, index, ShapeOf(item)}, {{"element_dtype", item.dtype()}});
      sum = Op("TensorListSetItem", {sum, index, before + item});
    }
    return sum;
  }

  // Reuses a like node, so that differentiating a forward function again saves nothing twice.
  Node* AddToForward(std::string_view op, const Output& input, Attrs attrs) {
    const DType dtype =
        MakeTypedOp(graph().ops().Get(op), attrs, std::array{input.dtype()})->outputs[0].dtype;
    for (const Consumer& consumer : input.node->consumers) {
      const Node& node = *consumer.node;
      if (node.op->name == op && node.inputs[0] == input && node.control_inputs.empty() &&
          node.op->outputs[0].dtype == dtype) {
        return consumer.node;
      }
    }
    return forward_.AddNode(op, std::array{forward_.Wrap(input)}, std::move(attrs));
  }

  GraphBuilder& forward_;
  std::vector<Output> at_hand_;
  std::map<std::pair<const Node*, int>, Output> used_;
  std::vector<Capture> captures_;
};

}  // namespace

bool Backward::gives_gradients() const {
  return !std::ranges::all_of(forms, &GradientForm::is_none);
}

BodyGradient::BodyGradient(Job& job, const Graph& owner, const FunctionName& function,
                           std::span<const TensorFacts> arguments)
    : job_(job),
      graph_(owner.ops()),
      builder_(graph_),
      name_(function.name),
      forward_name_(NewFunctionName("__forward", name_)) {
  graph_.functions() = owner.functions();
  graph_.gradients() = owner.gradients();
  const auto body = Instantiate(owner, function);
  // Custom gradients find tensors by the names that they had before they became a function's.
  std::unordered_map<const Node*, std::string_view> original_names;
  for (const auto& [name, output] : body->renamed) {
    original_names.emplace(output.node, ParseTensorName(name).node);
  }
  const auto name_of = [&](const Node& node) {
    const auto found = original_names.find(&node);
    return graph_.UniqueName(found != original_names.end() ? found->second : node.name);
  };
  NodeCopier copier(graph_);
  for (size_t i = 0; i < body->arguments.size(); ++i) {
    const Output& original = body->arguments[i];
    const Value copy =
        builder_.AddArgument(name_of(*original.node), original.dtype(), arguments[i]);
    copier.Replace(original, arguments_.emplace_back(GraphBuilder::OutputOf(copy)));
    // A path that the caller feeds must still count as fed in the forward function.
    if (const AttrValue* mark = original.node->op->attrs.Find(kConfinementAttr)) {
      Node& argument = *arguments_.back().node;
      argument.op = WithMark(*argument.op, *mark);
    }
  }
  std::vector<const Node*> nodes;
  for (int id = 0; id < body->graph.num_nodes(); ++id) {
    Node* node = body->graph.node(id);
    if (copier.Find(Output{node, 0}).node == nullptr) nodes.push_back(node);
  }
  copier.CopyAs(nodes, name_of);
  for (const Output& result : body->results) results_.push_back(copier.Find(result));
  for (const Node* effect : body->effects) {
    const Node* copy = copier.Find(effect);
    if (copy != nullptr && std::ranges::count(effects_, copy) == 0) effects_.push_back(copy);
  }
}

Dependencies BodyGradient::dependencies() const {
  return DependenciesOf(arguments_, results_, graph_);
}

Backward BodyGradient::MakeBackward(const Request& request,
                                    FunctionRef<Saved(const Output&)> save) {
  const Job::Nesting nesting(job_, name_);
  const size_t num_arguments = request.needed.size();
  Graph graph(graph_.ops());
  graph.functions() = graph_.functions();
  std::vector<Output> at_hand;
  for (size_t i = 0; i < num_arguments; ++i) {
    if (request.at_hand[i]) at_hand.push_back(arguments_[i]);
  }
  BackwardBuilder builder(graph, builder_, std::move(at_hand));

  GradientRequest walk;
  std::vector<std::pair<int, Value>> seeds;
  for (int i = 0; i < request.seeded.size(); ++i) {
    if (!request.seeded[i]) continue;
    const VariableType type = GradientTypeOf(builder.Wrap(results_[i]));
    Require(type.dtype != DType::kInvalid, "result ", i, " is a resource of unknown dtype");
    seeds.emplace_back(i,
                       builder.AddArgument("result_gradient", type.dtype, {.shape = type.shape}));
    walk.ys.push_back(results_[i]);
    walk.seeds.emplace_back(seeds.back().second);
  }
  for (size_t i = 0; i < num_arguments; ++i) {
    if (request.needed[i]) walk.xs.push_back(arguments_[i]);
  }
  const std::vector<Gradient> found = AddGradients(job_, builder, std::move(walk));

  Backward backward;
  Values results;
  for (size_t i = 0, next = 0; i < num_arguments; ++i) {
    Gradient gradient = request.needed[i] ? found[next++] : Gradient();
    if (!request.dense.empty() && request.dense[i]) {
      gradient = gradient ? Densify(gradient) : ZerosLike(builder.Wrap(arguments_[i]));
    }
    backward.forms.push_back(GradientForm::Of(gradient));
    Flatten(gradient, results);
  }

  // Rules compute more than they turn out to need, and only what is used should be saved.
  std::vector<Output> outputs;
  for (const Value& result : results) outputs.push_back(builder.Use(result));
  const std::vector<const Node*> nodes = NodesNeededFor(outputs, NodesWithEffects(graph), {});
  const std::unordered_set<const Node*> used(nodes.begin(), nodes.end());
  Values arguments;
  for (const auto& [result, argument] : seeds) {
    if (!used.contains(GraphBuilder::OutputOf(argument).node)) continue;
    backward.seeds.push_back(result);
    arguments.push_back(argument);
  }
  for (const auto& [forward, argument] : builder.captures()) {
    if (!used.contains(GraphBuilder::OutputOf(argument).node)) continue;
    backward.saved.push_back(save(forward));
    arguments.push_back(argument);
  }
  backward_name_ =
      StrCat(NewFunctionName("__inference___backward", name_), "_", NewFunctionNumber());
  backward.function = FinishFunction(builder, backward_name_, arguments, results,
                                     {{"forward_function_name", forward_name_}});
  return backward;
}

Saved BodyGradient::SaveAsResult(const Output& value) {
  if (const auto found = std::ranges::find(arguments_, value); found != arguments_.end()) {
    return {true, static_cast<int>(found - arguments_.begin())};
  }
  const auto index =
      static_cast<int>(std::ranges::find(results_, value, SourceOf) - results_.begin());
  if (index == results_.size()) results_.push_back(value);
  return {false, index};
}

std::shared_ptr<const Function> BodyGradient::MakeForward() {
  FunctionSpec spec = {.name = forward_name_,
                       .inputs = arguments_,
                       .outputs = results_,
                       .control_outputs = effects_};
  if (!backward_name_.empty()) spec.attrs.Set("backward_function_name", backward_name_);
  return MakeFunction(graph_, spec);
}

std::string NewFunctionName(std::string_view prefix, std::string_view original) {
  return StrCat(prefix, "_", BaseName(original), "_", NewFunctionNumber());
}

std::vector<TensorFacts> ArgumentFacts(const Graph& owner, const FunctionName& function,
                                       std::span<const TensorFacts> given) {
  const auto body = Instantiate(owner, function);
  std::vector<TensorFacts> facts(given.begin(), given.end());
  for (size_t i = 0; i < facts.size(); ++i) {
    const TensorFacts declared = body->graph.FactsOf(body->arguments[i], &owner);
    if (declared.shape.has_rank() && declared.shape.IsCompatibleWith(given[i].shape)) {
      facts[i].shape = declared.shape;
    }
    if (facts[i].handle.empty()) facts[i].handle = declared.handle;
  }
  return facts;
}

std::vector<TensorFacts> InputFacts(const GradContext& g, int first) {
  std::vector<TensorFacts> facts;
  for (int i = first; i < g.num_inputs(); ++i) {
    const TensorFacts& known = GraphBuilder::FactsOf(g.x(i));
    facts.push_back({.shape = known.shape, .handle = known.handle});
  }
  return facts;
}

void CheckSignature(const Graph& owner, const FunctionName& function, std::span<const Port> inputs,
                    std::span<const Port> outputs) {
  const auto body = Instantiate(owner, function);
  const auto fits = [](const Output& found, const Port& port) {
    return found.dtype() == port.dtype || found.node->op->def == nullptr;
  };
  Require(std::ranges::equal(body->arguments, inputs, fits), "the arguments of function '",
          function.name, "' do not match the node's inputs");
  Require(std::ranges::equal(body->results, outputs, fits), "the results of function '",
          function.name, "' do not match the node's outputs");
}

std::shared_ptr<const Function> FinishFunction(GraphBuilder& builder, std::string name,
                                               std::span<const Value> arguments,
                                               std::span<const Value> results, Attrs attrs) {
  FunctionSpec spec = {.name = std::move(name), .attrs = std::move(attrs)};
  for (const Value& argument : arguments) spec.inputs.push_back(GraphBuilder::OutputOf(argument));
  for (const Value& result : results) spec.outputs.push_back(builder.Use(result));
  spec.control_outputs = NodesWithEffects(builder.graph());
  spec.nodes = NodesNeededFor(spec.outputs, spec.control_outputs, spec.inputs);
  return MakeFunction(builder.graph(), spec);
}

std::vector<Gradient> CallBackward(GraphBuilder& builder, const Backward& backward,
                                   FunctionRef<Value(int result)> seed,
                                   FunctionRef<Value(const Saved&)> saved) {
  if (!backward.gives_gradients()) return std::vector<Gradient>(backward.forms.size());
  Values inputs;
  for (const int result : backward.seeds) inputs.push_back(seed(result));
  for (const Saved& place : backward.saved) inputs.push_back(saved(place));
  return Unflatten(backward.forms, builder.WrapOutputs(builder.AddCall(backward.function, inputs)));
}

}  // namespace tenon::autodiff
