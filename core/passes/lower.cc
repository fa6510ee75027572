#include "core/passes/lower.h"

#include <algorithm>
#include <list>
#include <map>

#include "core/autodiff/call_gradients.h"
#include "core/graph/confinement.h"
#include "core/graph/function.h"
#include "core/graph/limits.h"
#include "core/ops/builtin.h"
#include "core/ops/state/session_tensors.h"
#include "core/passes/branch.h"
#include "core/passes/emitter.h"
#include "core/passes/inlined_size.h"
#include "core/passes/schedule.h"

namespace tenon {
namespace {

// Once a run has this many nodes, it is worth finding out how many it would come to.
constexpr int64_t kNodesBeforeMeasuring = 50'000;
// Inlining repeats the names of all enclosing calls, so this much of a name counts as a port.
constexpr int64_t kNameBytesPerPort = 256;

// What all the bodies of one module share.
struct Context {
  const Graph* owner;  // Has the functions.
  Resources& resources;
  FrozenVariables* frozen;  // Null when not optimising.
  Module& module;
  const device::Placement* placement;
  std::vector<std::string> call_stack = {};
  std::map<std::string, Body*> recursive_bodies = {};
  GraphSize size{kInlinedRun};
  std::span<const ScheduleItem> unmeasured_top_level = {};
  // The mark of the model whose call is being lowered, or null.
  const AttrValue* mark = nullptr;
  int64_t confined_kernels = 0;
  // Each is the one before, with the functions that a SymbolicGradient stands for.
  std::list<Graph> extended_owners = {};
};

bool IsIdentity(const TypedOp& op) {
  return op.def != nullptr && op.def->Has(kViewOfInput) && op.def->spec.shape == SameShapeAsInput;
}

// Whether each iteration passes argument `i` on unchanged.
bool IsLoopInvariant(const FunctionBody& body, int i) {
  Output source = body.results[i];
  while (IsIdentity(*source.node->op)) source = source.node->inputs[0];
  return source == body.arguments[i];
}

void CheckTypes(const std::string& function, const char* what, std::span<const Output> found,
                std::span<const Port> expected) {
  Require(found.size() == expected.size(), "function '", function, "' has ", found.size(), " ",
          what, "s, but the node has ", expected.size());
  for (size_t i = 0; i < found.size(); ++i) {
    Require(found[i].dtype() == expected[i].dtype || found[i].node->op->def == nullptr, what, " ",
            i, " of function '", function, "' is ", found[i].dtype(), ", but the node has ",
            expected[i].dtype);
  }
}

// A session's tensor handle names the device of the node that made it.
std::shared_ptr<const TypedOp> KernelOp(const Node& node) {
  if (node.device.empty() || !SessionTensors::IsMadeBy(node.op->name)) return node.op;
  auto placed = std::make_shared<TypedOp>(*node.op);
  placed->attrs.Set("_device", node.device);
  return placed;
}

bool HasEffects(const Body& body) { return std::ranges::any_of(body.instrs(), &Instr::pinned); }

// Lowers one graph, or one call of a function, onto the end of a body.
class GraphLowering {
 public:
  // Every instruction gets `guards`, and a name that starts with `prefix`.
  GraphLowering(Context& context, Emitter& emitter, const Graph& graph, std::string prefix,
                Guards guards)
      : context_(context),
        emitter_(emitter),
        graph_(graph),
        prefix_(std::move(prefix)),
        guards_(std::move(guards)),
        nodes_(graph.num_nodes()) {}

  // Returns the fetches' values, with references read.
  std::vector<Edge> Run(std::span<const Output> feeds, std::span<const Edge> fed,
                        std::span<const Output> fetches, std::span<Node* const> targets) {
    for (size_t i = 0; i < feeds.size(); ++i)
      nodes_[feeds[i].node->id].fed[feeds[i].index] = fed[i];
    for (const Node* target : targets) nodes_[target->id].is_target = true;
    const std::vector<ScheduleItem> items = Schedule(graph_, feeds, fetches, targets);
    if (context_.call_stack.empty()) context_.unmeasured_top_level = items;
    // A call costs time for each of its function's nodes, needed or not.
    Count(context_.call_stack.empty() ? std::ssize(items) : graph_.num_nodes());
    for (const ScheduleItem& item : items) {
      try {
        int& device = emitter_.body().device;
        const int outer_device = std::exchange(device, DeviceOf(*item.node, device));
        LowerItem(item);
        device = outer_device;
      } catch (Error& error) {
        error.AddContext(Describe(item.node->name, *item.node->op));
        throw;
      }
      if (context_.call_stack.empty()) NoteOrigin(*item.node);
    }
    std::vector<Edge> results;
    results.reserve(fetches.size());
    for (const Output& fetch : fetches) {
      results.push_back(emitter_.Dereference(EdgeOf(fetch), prefix_ + fetch.node->name));
      Require(results.back().value != nullptr, fetch,
              " has no value, because it is on a branch that is not taken");
    }
    return results;
  }

 private:
  struct NodeState {
    std::vector<Edge> outputs;
    std::map<int, Edge> fed;
    bool is_target = false;
    // For its control edges.
    bool is_dead = false;
    Guards guards;
    Instr* loop_merge = nullptr;
  };

  // The node in hand, and what it depends on.
  struct Site {
    const Node& node;
    std::string name;
    std::vector<Edge> inputs;
    Guards guards;
  };

  bool optimizes() const { return context_.frozen != nullptr; }

  const Edge& EdgeOf(const Output& output) const {
    const NodeState& state = nodes_[output.node->id];
    const auto fed = state.fed.find(output.index);
    return fed != state.fed.end() ? fed->second : state.outputs[output.index];
  }

  // A node without a device takes that of its variable, or else that of the call around it.
  int DeviceOf(const Node& node, int outer) const {
    if (context_.placement == nullptr) return outer;
    int device = context_.placement->Resolve(node.device);
    if (device == device::kAnywhere && !node.inputs.empty() && node.op->def != nullptr &&
        !node.op->def->Has(kEngineOp) && node.op->inputs[0].carried() == DType::kResource) {
      device = context_.placement->Resolve(node.inputs[0].node->device);
    }
    return device != device::kAnywhere ? device : outer;
  }

  void NoteOrigin(const Node& node) {
    std::list<Instr>& instrs = emitter_.body().instrs();
    for (auto at = instrs.rbegin(); at != instrs.rend() && at->origin < 0; ++at) {
      at->origin = node.id;
    }
  }

  void Count(int64_t nodes) {
    context_.size.Add(nodes, 0);
    if (context_.size.nodes() < kNodesBeforeMeasuring) return;
    RequireSmallOnceInlined(*context_.owner, std::exchange(context_.unmeasured_top_level, {}));
  }

  void LowerItem(const ScheduleItem& item) {
    const Node& node = *item.node;
    const int64_t name_bytes = std::ssize(prefix_) + std::ssize(node.name);
    context_.size.Add(
        0, std::ssize(node.inputs) + node.num_outputs() + name_bytes / kNameBytesPerPort);
    if (item.kind == ScheduleItem::Kind::kNode) return LowerNode(node);
    const bool begins = item.kind == ScheduleItem::Kind::kLoopBegin;
    const auto marker =
        std::make_shared<TypedOp>(begins ? "_LoopBegin" : "_LoopEnd", nullptr, node.op->attrs);
    emitter_.Append(marker, node.name, begins ? Routing::kLoopBegin : Routing::kLoopEnd, {}, {})
        ->pinned = true;
  }

  void LowerNode(const Node& node) {
    NodeState& state = nodes_[node.id];
    const std::string_view routing = RoutingName(*node.op);
    if (routing == "ControlTrigger") return;  // Never dead, whatever its inputs are.
    if (routing == "Merge") return LowerMerge(node, state);

    Site site{node, prefix_ + node.name, {}, guards_};
    for (const Node* source : node.control_inputs) {
      state.is_dead |= nodes_[source->id].is_dead;
      emitter_.Unite(site.guards, nodes_[source->id].guards);
    }
    for (const Output& input : node.inputs) state.is_dead |= EdgeOf(input).value == nullptr;
    if (state.is_dead) return state.outputs.resize(node.num_outputs());

    // As in TensorFlow, the Identity of a reference is still an alias of the variable.
    const bool keeps_alias = node.op->name == "Identity" && !state.is_target;
    site.inputs.reserve(node.inputs.size());
    for (int i = 0; i < node.inputs.size(); ++i) {
      site.inputs.push_back(keeps_alias ? EdgeOf(node.inputs[i]) : InputOf(node, i, site.guards));
    }
    state.outputs = LowerSite(site, routing, state.is_target);
    MarkReferences(node, state.outputs);
    if (node.control_consumers.empty()) return;
    // A loop's Enter and Exit nodes can be dead although their inputs are not.
    const bool crosses_loop = routing == "Enter" || routing == "Exit";
    state.guards = emitter_.DeadnessOf(crosses_loop ? state.outputs : site.inputs);
    if (!crosses_loop) emitter_.Unite(state.guards, site.guards);
  }

  Edge InputOf(const Node& node, int i, const Guards& guards) {
    const Edge& edge = EdgeOf(node.inputs[i]);
    if (!node.op->inputs[i].is_ref) {
      if (edge.referent == DType::kInvalid) return edge;
      return emitter_.Dereference(edge, prefix_ + node.inputs[i].node->name, guards);
    }
    Require(edge.referent != DType::kInvalid || edge.value == nullptr ||
                node.inputs[i].node->op->def == nullptr,
            "it needs a reference, but ", node.inputs[i], " was fed a value");
    return edge;
  }

  static void MarkReferences(const Node& node, std::vector<Edge>& outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (node.op->outputs[i].is_ref) outputs[i].referent = node.op->outputs[i].dtype;
    }
  }

  std::vector<Edge> LowerSite(Site& site, std::string_view routing, bool is_target) {
    const TypedOp& op = *site.node.op;
    if (op.def == nullptr || IsPlaceholder(op)) {
      const bool has_effect = op.def == nullptr && !site.node.control_consumers.empty();
      Instr* instr = Append(site, Routing::kUnrunnable);
      instr->pinned = is_target || has_effect || (op.def != nullptr && !optimizes());
      return OutputsOf(*instr);
    }
    if (op.name == "Const") return {LowerConst(site)};
    if (IsIdentity(op) || routing == "IdentityN" || routing == "PlaceholderWithDefault" ||
        routing == "LoopCond") {
      return Forward(site, site.inputs);
    }
    if (!op.def->Has(kEngineOp)) return LowerKernel(site, is_target);
    if (routing == "NoOp") return {};
    if (routing == "Switch") return LowerSwitch(site);
    if (routing == "Enter") return LowerEnter(site);
    if (routing == "Exit") return OutputsOf(*AppendCarrier(site, Routing::kExit));
    if (routing == "NextIteration") return LowerNextIteration(site);
    // Whatever a model calls is confined as the model is.
    const AttrValue* outer_mark = context_.mark;
    if (outer_mark == nullptr) context_.mark = op.attrs.Find(kConfinementAttr);
    std::vector<Edge> outputs = LowerCaller(site, routing);
    context_.mark = outer_mark;
    return outputs;
  }

  std::vector<Edge> LowerCaller(Site& site, std::string_view routing) {
    if (routing.ends_with("While")) return LowerWhile(site);
    if (routing.ends_with("If")) return LowerBranches(site, Routing::kIf);
    if (routing.ends_with("Case")) return LowerBranches(site, Routing::kCase);
    if (routing == "SymbolicGradient") return LowerSymbolicGradient(site);
    return LowerCall(site, CalledFunctions(*site.node.op).front(), 0);
  }

  std::vector<Edge> LowerSymbolicGradient(Site& site) {
    const Graph& owner = *context_.owner;
    autodiff::Job job;
    const auto function = autodiff::ExpandSymbolicGradient(job, owner, *site.node.op);
    Graph& extended = context_.extended_owners.emplace_back(owner.ops());
    extended.functions() = owner.functions();
    extended.gradients() = owner.gradients();
    extended.AddFunctionWithCallees(function);
    context_.owner = &extended;
    return LowerCall(site, {function->name(), {}}, 0);
  }

  Edge LowerConst(const Site& site) {
    const TypedOp& op = *site.node.op;
    const Tensor& value = op.attrs.GetTensor("value");
    Require(value.dtype() == op.outputs[0].dtype, "the value is ", value, ", but dtype is ",
            op.outputs[0].dtype);
    return {emitter_.body().Constant(value), site.guards};
  }

  std::vector<Edge> LowerKernel(Site& site, bool is_target) {
    std::shared_ptr<const TypedOp> kernel = KernelOp(site.node);
    if (MayTouchFiles(*kernel->def)) {
      if (context_.mark != nullptr) kernel = WithMark(*kernel, *context_.mark);
      if (kernel->attrs.Has(kConfinementAttr)) ++context_.confined_kernels;
    }
    std::vector<Edge> outputs =
        emitter_.Apply(kernel, site.name, site.inputs, site.guards, is_target);
    // An assignment passes on the reference that it was given. Saying so keeps its variable known.
    const TypedOp& op = *site.node.op;
    if (outputs.size() == 1 && op.outputs[0].is_ref && !op.inputs.empty() && op.inputs[0].is_ref) {
      return Forward(site, {site.inputs.front()});
    }
    return outputs;
  }

  // Uses existing values as the node's outputs.
  std::vector<Edge> Forward(const Site& site, std::vector<Edge> outputs) {
    const bool is_one_input =
        site.inputs.size() == 1 && outputs.size() == 1 && outputs[0].value == site.inputs[0].value;
    Guards guards = site.guards;
    if (!is_one_input) emitter_.Unite(guards, emitter_.DeadnessOf(site.inputs));
    for (Edge& output : outputs) emitter_.Unite(output.guards, guards);
    return outputs;
  }

  Instr* Append(const Site& site, Routing routing) {
    return emitter_.Append(site.node.op, site.name, routing, site.inputs, site.guards);
  }

  // For a node that passes on its first input, or is dead.
  Instr* AppendCarrier(const Site& site, Routing routing) {
    Instr* instr = Append(site, routing);
    instr->may_be_dead |= routing != Routing::kSwitch;
    for (Value* output : instr->outputs) output->facts.shape = site.inputs[0].value->shape();
    return instr;
  }

  static std::vector<Edge> OutputsOf(const Instr& instr) {
    std::vector<Edge> edges;
    edges.reserve(instr.outputs.size());
    for (Value* output : instr.outputs) edges.push_back({output});
    return edges;
  }

  const Tensor* KnownScalar(const Edge& edge) const {
    const Tensor* value = optimizes() ? edge.value->constant() : nullptr;
    return value != nullptr && value->rank() == 0 ? value : nullptr;
  }

  std::vector<Edge> LowerSwitch(const Site& site) {
    const Tensor* predicate = KnownScalar(site.inputs[1]);
    if (predicate == nullptr) return OutputsOf(*AppendCarrier(site, Routing::kSwitch));
    std::vector<Edge> outputs(2);
    outputs[SelectSwitchOutput(*predicate)] = Forward(site, {site.inputs[0]}).front();
    return outputs;
  }

  std::vector<Edge> LowerEnter(const Site& site) {
    if (site.node.op->attrs.Bool("is_constant") && site.inputs[0].value->constant() != nullptr) {
      return Forward(site, site.inputs);
    }
    return OutputsOf(*AppendCarrier(site, Routing::kEnter));
  }

  std::vector<Edge> LowerNextIteration(const Site& site) {
    Instr* instr = AppendCarrier(site, Routing::kNextIteration);
    for (const Consumer& consumer : site.node.consumers) {
      if (Instr* merge = nodes_[consumer.node->id].loop_merge) {
        emitter_.body().SetInput(merge, consumer.index, instr->output());
      }
    }
    return OutputsOf(*instr);
  }

  // A Merge needs only one live input, and ignores dead control inputs.
  void LowerMerge(const Node& node, NodeState& state) {
    const std::string name = prefix_ + node.name;
    std::vector<Edge> inputs(node.inputs.size());
    std::vector<int> live;
    bool closes_loop = false;
    for (int i = 0; i < inputs.size(); ++i) {
      if (IsBackEdge(node.inputs[i]) && nodes_[node.inputs[i].node->id].fed.empty()) {
        closes_loop = true;
      } else if (inputs[i] = InputOf(node, i, {}); inputs[i].value != nullptr) {
        live.push_back(i);
      }
    }
    if (live.empty()) {
      state.is_dead = true;
      return state.outputs.resize(node.num_outputs());
    }
    const Edge first = inputs[live.front()];
    if (live.size() == 1 && !closes_loop) {
      state.guards = emitter_.DeadnessOf({&first, 1});
      state.outputs = {first, {emitter_.body().Constant(Tensor::Scalar(live[0])), state.guards}};
      return;
    }

    Shape shape = closes_loop ? Shape::UnknownRank() : first.value->shape();
    for (const int i : live) {
      inputs[i] = {emitter_.Materialize(inputs[i], name)};
      shape = Relax(shape, inputs[i].value->shape());
    }
    // Inputs that are dead, or not lowered yet, get a stand-in that is never live.
    for (Edge& input : inputs) {
      if (input.value != nullptr) continue;
      const auto op = std::make_shared<TypedOp>("_Dead");
      op->outputs = {node.op->outputs[0]};
      Instr* stand_in = emitter_.Append(op, name, Routing::kDead, {}, {});
      stand_in->may_be_dead = true;
      input = {stand_in->output()};
    }
    Instr* merge = emitter_.Append(node.op, name, Routing::kMerge, inputs, {});
    merge->may_be_dead = true;
    merge->output()->facts.shape = shape;
    state.outputs = OutputsOf(*merge);
    MarkReferences(node, state.outputs);
    state.guards = {merge};
    state.loop_merge = merge;
  }

  std::shared_ptr<const FunctionBody> Callee(const Site& site, const FunctionName& function,
                                             int first_argument) const {
    auto body = Instantiate(*context_.owner, function);
    CheckTypes(function.name, "argument", body->arguments,
               std::span(site.node.op->inputs).subspan(first_argument));
    return body;
  }

  std::vector<Edge> LowerFunction(Emitter& emitter, const FunctionName& function,
                                  const FunctionBody& body, std::string prefix, Guards guards,
                                  std::span<const Edge> arguments) {
    if (context_.call_stack.size() >= kMaxFunctionDepth) {
      Fail(Code::kResourceExhausted, "functions are nested more than ", kMaxFunctionDepth, " deep");
    }
    const std::vector<Instr*> notes = NoteFedPaths(emitter, body, prefix, arguments);
    const int64_t confined_before = context_.confined_kernels;
    context_.call_stack.push_back(function.name);
    std::vector<Edge> results =
        GraphLowering(context_, emitter, body.graph, std::move(prefix), std::move(guards))
            .Run(body.arguments, arguments, body.results, body.effects);
    context_.call_stack.pop_back();
    for (Instr* note : notes) note->pinned = context_.confined_kernels > confined_before;
    return results;
  }

  // The strings that the caller's own node passes to a model's function count as fed. These steps
  // say so, and are dropped unless they are pinned.
  std::vector<Instr*> NoteFedPaths(Emitter& emitter, const FunctionBody& body,
                                   const std::string& name, std::span<const Edge> arguments) const {
    std::vector<Instr*> notes;
    for (size_t i = 0; context_.mark == nullptr && i < arguments.size(); ++i) {
      const Output& argument = body.arguments[i];
      if (argument.dtype() != DType::kString || !argument.node->op->attrs.Has(kConfinementAttr)) {
        continue;
      }
      notes.push_back(emitter.Append(MakeTypedOp(BuiltinOps().Get("_NoteFedPaths"), {}), name,
                                     Routing::kKernel, arguments.subspan(i, 1), {}));
    }
    return notes;
  }

  // Fills a body of its own. `known` has, per argument, the caller's value if its facts hold on
  // every entry, or null. A loop body omits the results for those.
  void LowerNested(Body& nested, const FunctionName& function, const FunctionBody& body,
                   const std::string& prefix, std::span<const Value* const> known,
                   bool omits_known_results) {
    nested.device = emitter_.body().device;
    Emitter emitter(nested, context_.resources, context_.frozen);
    std::vector<Edge> arguments;
    for (size_t i = 0; i < known.size(); ++i) {
      Value* param =
          nested.AddParam(body.arguments[i].dtype(),
                          known[i] != nullptr ? known[i]->shape() : Shape::UnknownRank());
      const Tensor* constant = known[i] != nullptr ? known[i]->constant() : nullptr;
      arguments.push_back({constant != nullptr ? nested.Constant(*constant) : param});
    }
    const std::vector<Edge> results = LowerFunction(emitter, function, body, prefix, {}, arguments);
    for (size_t i = 0; i < results.size(); ++i) {
      const bool is_omitted = omits_known_results && known[i] != nullptr;
      nested.AddResult(is_omitted ? nullptr : emitter.Materialize(results[i], prefix));
    }
  }

  std::vector<Edge> LowerCall(Site& site, const FunctionName& function, int first_argument) {
    const auto body = Callee(site, function, first_argument);
    CheckTypes(function.name, "result", body->results, site.node.op->outputs);
    const auto arguments = std::span(site.inputs).subspan(first_argument);
    if (std::ranges::count(context_.call_stack, function.name) == 0) {
      Guards guards = site.guards;
      emitter_.Unite(guards, emitter_.DeadnessOf(site.inputs));
      std::vector<Edge> results =
          LowerFunction(emitter_, function, *body, site.name + "/", guards, arguments);
      for (Edge& result : results) emitter_.Unite(result.guards, guards);
      return results;
    }
    Body*& shared = context_.recursive_bodies[function.name];
    if (shared == nullptr) {
      shared = &context_.module.emplace_back();
      LowerNested(*shared, function, *body, function.name + "/",
                  std::vector<const Value*>(arguments.size()), false);
    }
    Instr* call =
        emitter_.Append(site.node.op, site.name, Routing::kCall, site.inputs, site.guards);
    call->bodies = {shared};
    call->pinned = true;
    return OutputsOf(*call);
  }

  std::vector<Edge> LowerBranches(Site& site, Routing routing) {
    const std::vector<FunctionName> branches = CalledFunctions(*site.node.op);
    if (const Tensor* selector = KnownScalar(site.inputs[0])) {
      const int if_branch = routing == Routing::kIf && IsTrue(*selector) ? 0 : 1;
      return LowerCall(
          site,
          branches[routing == Routing::kIf ? if_branch : SelectCase(*selector, branches.size())],
          1);
    }
    std::vector<const Value*> known;
    for (const Edge& input : std::span(site.inputs).subspan(1)) known.push_back(input.value);
    Instr* instr = Append(site, routing);
    for (const FunctionName& branch : branches) {
      const auto body = Callee(site, branch, 1);
      CheckTypes(branch.name, "result", body->results, site.node.op->outputs);
      Body& nested = context_.module.emplace_back();
      LowerNested(nested, branch, *body, StrCat(site.name, "/branch", instr->bodies.size(), "/"),
                  known, false);
      for (size_t i = 0; i < instr->outputs.size(); ++i) {
        Shape& shape = instr->outputs[i]->facts.shape;
        const Shape& result = nested.results()[i]->shape();
        shape = instr->bodies.empty() ? result : Relax(shape, result);
      }
      instr->bodies.push_back(&nested);
      instr->pinned |= HasEffects(nested);
    }
    return OutputsOf(*instr);
  }

  std::vector<Edge> LowerWhile(const Site& site) {
    const std::vector<FunctionName> functions = CalledFunctions(*site.node.op);
    const auto condition = Callee(site, functions[0], 0);
    const auto body = Callee(site, functions[1], 0);
    Require(condition->results.size() == 1, "the condition '", functions[0].name, "' has ",
            condition->results.size(), " results, but must have one");
    CheckTypes(functions[1].name, "result", body->results, site.node.op->outputs);
    std::vector<const Value*> invariants(site.inputs.size());
    for (int i = 0; i < invariants.size(); ++i) {
      if (optimizes() && IsLoopInvariant(*body, i)) invariants[i] = site.inputs[i].value;
    }

    Instr* instr = Append(site, Routing::kWhile);
    instr->bodies = {&context_.module.emplace_back(), &context_.module.emplace_back()};
    LowerNested(*instr->bodies[0], functions[0], *condition, site.name + "/cond/", invariants,
                false);
    LowerNested(*instr->bodies[1], functions[1], *body, site.name + "/body/", invariants, true);
    instr->pinned = HasEffects(*instr->bodies[0]) || HasEffects(*instr->bodies[1]);
    std::vector<Edge> outputs = OutputsOf(*instr);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (invariants[i] != nullptr) outputs[i] = Forward(site, {site.inputs[i]}).front();
    }
    return outputs;
  }

  Context& context_;
  Emitter& emitter_;
  const Graph& graph_;
  const std::string prefix_;
  const Guards guards_;
  std::vector<NodeState> nodes_;
};

}  // namespace

Lowered Lower(const Graph& graph, const LowerRequest& request, Resources& resources) {
  FrozenVariables frozen(request.changing_variables);
  Lowered lowered;
  do {
    lowered.module.clear();
    Context context{&graph, resources, request.optimize ? &frozen : nullptr, lowered.module,
                    request.placement};
    Body& body = lowered.module.emplace_back();
    Emitter emitter(body, resources, context.frozen);
    std::vector<Edge> fed;
    for (const HandleType& type : request.feed_types) {
      fed.push_back({body.AddParam(type.dtype, type.shape)});
    }
    for (size_t i = 0; i < request.feed_values.size(); ++i) {
      if (request.feed_values[i]) fed[i] = {body.Constant(request.feed_values[i])};
    }
    const std::vector<Edge> results =
        GraphLowering(context, emitter, graph, "", {})
            .Run(request.feeds, fed, request.fetches, request.targets);
    for (size_t i = 0; i < results.size(); ++i) {
      body.AddResult(emitter.Materialize(results[i], request.fetches[i].node->name));
    }
  } while (frozen.RestartIfWritten());
  for (Body& body : lowered.module) body.RemoveUnused();
  lowered.frozen_variables = frozen.List();
  return lowered;
}

}  // namespace tenon
