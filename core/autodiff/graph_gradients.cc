#include "core/autodiff/graph_gradients.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "core/autodiff/custom_gradients.h"
#include "core/autodiff/functional_rules.h"
#include "core/autodiff/trace.h"

namespace tenon::autodiff {
namespace {

using FunctionalRule = void (*)(NodeGradient&);

FunctionalRule FindFunctionalRule(std::string_view op) {
  if (op == "PartitionedCall" || op == "StatefulPartitionedCall" || op == "SymbolicGradient") {
    return CallGradient;
  }
  if (op.starts_with("Stateless")) op.remove_prefix(std::string_view("Stateless").size());
  if (op == "If" || op == "Case") return BranchGradient;
  return op == "While" ? LoopGradient : nullptr;
}

// How a node is differentiated. At most one member is set.
struct Method {
  std::shared_ptr<const CustomGradient> custom = {};
  FunctionalRule functional = nullptr;
  const GradientRule* rule = nullptr;
};

const std::string* GradientNameOf(const TypedOp& op) {
  const AttrValue* name = op.attrs.Find(kGradientNameAttr);
  const bool is_string = name != nullptr && name->kind() == AttrKind::kString && !name->is_list();
  return is_string ? &name->String() : nullptr;
}

Method MethodOf(const TypedOp& op, const OpTable& ops) {
  if (op.def == nullptr) return {};
  const FunctionalRule functional = IsDirectCall(op) ? CallGradient : FindFunctionalRule(op.name);
  if (const std::string* name = GradientNameOf(op)) {
    if (auto custom = FindCustomGradient(*name)) return {.custom = std::move(custom)};
    const OpDef* other = ops.Find(*name);
    if (other != nullptr && other->gradient != nullptr) return {.rule = other->gradient};
    if (functional == nullptr) return {};
  }
  if (functional != nullptr) return {.functional = functional};
  return {.rule = op.def->gradient};
}

bool IsLoopExit(const Node& node) { return node.op->name == "Exit" || node.op->name == "RefExit"; }

class GraphWalk {
 public:
  GraphWalk(Job& job, GraphBuilder& builder, GradientRequest request)
      : job_(job), builder_(builder), request_(std::move(request)) {}

  std::vector<Gradient> Run() {
    BuildTrace();
    std::vector<Trace::Seed> seeds;
    for (size_t i = 0; i < request_.ys.size(); ++i) {
      seeds.push_back({SlotOf(request_.ys[i]), std::move(request_.seeds[i])});
    }
    std::vector<int> sources;
    for (const Output& x : request_.xs) sources.push_back(SlotOf(x));
    sources.push_back(inside_loop_);

    const std::string scope = builder_.scope();
    std::vector<Gradient> results = trace_.WalkBack(
        std::move(seeds), sources,
        [&](int step, std::span<GradContext::Input> inputs,
            std::span<GradContext::Output> outputs) {
          Node* node = steps_[step];
          builder_.set_scope(StrCat(scope, scope.empty() ? "" : "/", node->name, "_grad"));
          try {
            Differentiate(node, inputs, outputs);
          } catch (Error& error) {
            error.AddContext(StrCat("gradient of ", Describe(node->name, *node->op)));
            throw;
          }
          builder_.set_scope(scope);
        },
        [](int /*step*/) {});
    results.pop_back();
    return results;
  }

 private:
  using OutputKey = std::pair<const Node*, int>;

  bool Carries(const Output& output) const {
    const DType dtype = output.dtype();
    return IsDifferentiable(dtype) || dtype == DType::kInvalid ||
           (request_.integers_carry_gradients && Contains(kIntegers, dtype));
  }

  bool IsStop(const Output& output) const { return stops_.contains({output.node, output.index}); }
  bool Stops(const Node& node) const { return StopsGradients(*node.op, node.graph->ops()); }

  int SlotOf(const Output& output) const {
    if (!Carries(output)) return Trace::kNoSlot;
    if (IsStop(output)) return stops_.at({output.node, output.index});
    const auto found = first_slots_.find(output.node);
    return found == first_slots_.end() ? Trace::kNoSlot : found->second + output.index;
  }

  void BuildTrace() {
    for (const Output& stop : request_.stops) stops_[{stop.node, stop.index}] = trace_.AddSlots(1);
    inside_loop_ = trace_.AddSlots(1);
    std::vector<Output> roots = request_.ys;
    std::erase_if(roots, [&](const Output& y) { return IsStop(y); });
    const auto follows = [&](const Node& node, const Output& input) {
      return Carries(input) && !IsStop(input) && !IsLoopExit(node) && !Stops(node);
    };
    for (Node* node : SortedAncestors(roots, follows)) {
      if (Stops(*node)) {
        first_slots_[node] = trace_.AddSlots(node->num_outputs());
        continue;
      }
      std::vector<int> inputs;
      for (const Output& input : node->inputs) inputs.push_back(SlotOf(input));
      if (IsLoopExit(*node)) inputs = {LoopReadsSource(*node) ? inside_loop_ : Trace::kNoSlot};
      first_slots_[node] = trace_.AddStep(inputs, node->num_outputs());
      steps_.push_back(node);
    }
  }

  // A version 1 loop has no order to walk in, but its Exit must refuse if it is on the way.
  bool LoopReadsSource(const Node& exit) const {
    std::unordered_set<const Node*> seen = {&exit};
    for (std::vector<const Node*> pending = {&exit}; !pending.empty();) {
      const Node* node = pending.back();
      pending.pop_back();
      if (Stops(*node)) continue;
      for (const Output& input : node->inputs) {
        if (!Carries(input)) continue;
        if (std::ranges::count(request_.xs, input) > 0) return true;
        if (!IsStop(input) && seen.insert(input.node).second) pending.push_back(input.node);
      }
    }
    return false;
  }

  void Differentiate(Node* node, std::span<GradContext::Input> inputs,
                     std::span<GradContext::Output> outputs) {
    const std::shared_ptr<const TypedOp> op = node->op;
    for (int i = 0; i < inputs.size(); ++i) inputs[i].value = builder_.Wrap(node->inputs[i]);
    for (int i = 0; i < outputs.size(); ++i) outputs[i].value = builder_.Wrap({node, i});
    const Method method = MethodOf(*op, node->graph->ops());
    GradContext context(builder_, *op, inputs, outputs);
    NodeGradient gradient = {job_, builder_, node, context};
    if (method.custom != nullptr) {
      job_.CallOut([&] { (*method.custom)(gradient); });
    } else if (method.functional != nullptr) {
      method.functional(gradient);
    } else if (method.rule != nullptr) {
      RequireSameArity(*method.rule, *node);
      if (method.rule->function != nullptr) ApplyRule(*method.rule, builder_, *op, inputs, outputs);
    } else if (const std::string* name = GradientNameOf(*op)) {
      Fail(Code::kNotFound, "no gradient is registered under the name '", *name, "'");
    } else {
      FailMissingRule(op->name);
    }
    CheckDTypes(inputs);
  }

  // A rule indexes its op's inputs and outputs unchecked, so it can serve only a like op.
  static void RequireSameArity(const GradientRule& rule, const Node& node) {
    const OpDef& own = *node.op->def;
    if (&rule == own.gradient || rule.function == nullptr) return;
    const OpDef& other = node.graph->ops().Get(rule.op);
    const auto is_single = [](const OpDef::Arg& arg) {
      return arg.number_attr.empty() && arg.type_list_attr.empty();
    };
    Require(std::ranges::all_of(other.inputs, is_single) &&
                std::ranges::all_of(other.outputs, is_single) &&
                other.inputs.size() == node.inputs.size() &&
                other.outputs.size() == node.op->outputs.size(),
            "the gradient of ", rule.op, " does not fit this op's inputs and outputs");
  }

  static void CheckDTypes(std::span<const GradContext::Input> inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto& [value, is_needed, gradient] = inputs[i];
      if (!gradient || value.dtype() == DType::kResource || value.dtype() == DType::kInvalid) {
        continue;
      }
      Require(gradient.values.dtype() == value.dtype(), "input ", i, " is ", value.dtype(),
              ", but its gradient is ", gradient.values.dtype());
    }
  }

  Job& job_;
  GraphBuilder& builder_;
  GradientRequest request_;
  Trace trace_;
  std::vector<Node*> steps_;
  std::unordered_map<const Node*, int> first_slots_;
  std::map<OutputKey, int> stops_;
  int inside_loop_ = Trace::kNoSlot;
};

}  // namespace

std::vector<Gradient> AddGradients(Job& job, GraphBuilder& builder, GradientRequest request) {
  return GraphWalk(job, builder, std::move(request)).Run();
}

bool IsFunctionalOp(std::string_view op) { return FindFunctionalRule(op) != nullptr; }

bool StopsGradients(const TypedOp& op, const OpTable& ops) {
  const GradientRule* rule = MethodOf(op, ops).rule;
  return rule != nullptr && rule->function == nullptr;
}

std::vector<Node*> SortedAncestors(
    std::span<const Output> ys, FunctionRef<bool(const Node& node, const Output& input)> follows) {
  std::vector<Node*> sorted;
  std::unordered_set<const Node*> seen;
  // An explicit stack, since a chain of nodes can be longer than the call stack is deep.
  std::vector<std::pair<Node*, size_t>> stack;
  for (const Output& y : ys) {
    if (seen.insert(y.node).second) stack.emplace_back(y.node, 0);
    while (!stack.empty()) {
      auto& [node, next] = stack.back();
      if (next == node->inputs.size()) {
        sorted.push_back(node);
        stack.pop_back();
        continue;
      }
      const Output& input = node->inputs[next++];
      if (!IsBackEdge(input) && follows(*node, input) && seen.insert(input.node).second) {
        stack.emplace_back(input.node, 0);
      }
    }
  }
  return sorted;
}

}  // namespace tenon::autodiff
