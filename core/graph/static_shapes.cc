// Static inference over a graph's nodes, and through the functions that they call.
#include <algorithm>

#include "core/graph/function.h"
#include "core/graph/graph.h"
#include "core/graph/inference.h"

namespace tenon {
namespace {

constexpr size_t kMaxInferredBytes = kMaxInferredElements * sizeof(int32_t);
// Past these, a call's results have unknown shapes. Functions may recurse, or multiply.
constexpr int kMaxCallDepth = 32;
constexpr int kMaxCalls = 20'000;

using FactsByNode = std::unordered_map<const Node*, std::vector<TensorFacts>>;
using Inputs = std::span<const TensorFacts* const>;

void MergeIfCompatible(Shape& shape, const Shape& other) {
  if (shape.IsCompatibleWith(other)) shape = ShapeContext::Merge(shape, other, "shapes");
}

// Exporters record what they inferred, including the shapes of function results.
void ApplyHints(const Node& node, std::span<TensorFacts> outputs) {
  const AttrValue* recorded = node.op->attrs.Find("_output_shapes");
  if (recorded != nullptr && recorded->kind() == AttrKind::kShape && recorded->is_list()) {
    for (size_t i = 0; i < std::min(outputs.size(), recorded->list_size()); ++i) {
      MergeIfCompatible(outputs[i].shape, recorded->Shapes()[i]);
    }
  }
  for (size_t i = 0; i < std::min(outputs.size(), node.hints.size()); ++i) {
    MergeIfCompatible(outputs[i].shape, node.hints[i].shape);
    if (!node.hints[i].handle.empty()) outputs[i].handle = node.hints[i].handle;
  }
}

// Whether only the hints may speak: for a large constant, whose value might not be decoded yet, and
// for a node with an attribute that each call of its function will give.
bool IsOpaque(const Node& node) {
  if (node.op->name == "Const" && !node.hints.empty() &&
      node.hints[0].shape.num_elements() > kMaxInferredElements) {
    return true;
  }
  return std::ranges::any_of(node.op->attrs.entries(), [](const Attrs::Entry& entry) {
    return entry.second.kind() == AttrKind::kPlaceholder;
  });
}

bool ReadsLargeValue(const TypedOp& op, Inputs inputs) {
  if (op.def == nullptr || op.def->Has(kReadsShapesOnly)) return false;
  return std::ranges::any_of(
      inputs, [](const TensorFacts* input) { return input->value.size() > kMaxInferredElements; });
}

bool IsHandle(const Port& port) {
  return port.dtype == DType::kResource || port.dtype == DType::kVariant;
}

class Inference {
 public:
  explicit Inference(const Graph& owner) : owner_(owner) {}

  // Adds to `known` all that `target` depends on.
  const std::vector<TensorFacts>& FactsOf(const Node* target, FactsByNode& known, int depth) {
    // An explicit stack, since a chain of nodes can be longer than the call stack is deep.
    for (std::vector<const Node*> pending = {target}; !pending.empty();) {
      const Node* node = pending.back();
      if (known.contains(node)) {
        pending.pop_back();
        continue;
      }
      std::vector<const TensorFacts*> inputs;
      for (const Output& input : node->inputs) {
        if (IsBackEdge(input)) {
          inputs.push_back(&unknown_);
        } else if (const auto found = known.find(input.node); found != known.end()) {
          inputs.push_back(&found->second[input.index]);
        } else {
          pending.push_back(input.node);
        }
      }
      if (inputs.size() == node->inputs.size()) known.emplace(node, Infer(*node, inputs, depth));
    }
    return known.at(target);
  }

 private:
  std::vector<TensorFacts> Infer(const Node& node, Inputs inputs, int depth) {
    const TypedOp& op = *node.op;
    std::vector<TensorFacts> outputs(op.outputs.size());
    try {
      if (!IsOpaque(node)) {
        outputs = InferShapes(op, inputs);
        if (op.def != nullptr && op.def->Has(kEngineOp)) InferCalls(op, inputs, outputs, depth);
        ApplyHints(node, outputs);
        if (!ReadsLargeValue(op, inputs)) {
          InferValues(op, {node.name, no_resources_}, inputs, kMaxInferredBytes, outputs);
        }
        return outputs;
      }
    } catch (Error& error) {
      // What we cannot run is not wrong, and fails only the runs that need it.
      if (error.code() != Code::kUnimplemented) {
        error.AddContext(Describe(node.name, op));
        throw;
      }
    }
    ApplyHints(node, outputs);
    return outputs;
  }

  void InferCalls(const TypedOp& op, Inputs inputs, std::span<TensorFacts> outputs, int depth) {
    const std::vector<FunctionName> callees = CalledFunctions(op);
    const AttrValue* opaque = op.attrs.Find("_disable_call_shape_inference");
    if (callees.empty() || (opaque != nullptr && *opaque == AttrValue(true))) return;
    if (IsDirectCall(op) || op.name.ends_with("PartitionedCall")) {
      std::vector<TensorFacts> results = ResultsOf(callees.front(), op, inputs, depth);
      std::ranges::move(results, outputs.begin());
    } else if (op.name.ends_with("While")) {
      InferLoop(op, callees.back(), inputs, outputs, depth);
    } else if (op.name.ends_with("If") || op.name.ends_with("Case")) {
      InferBranches(op, callees, inputs.subspan(1), outputs, depth);
    }
  }

  void InferLoop(const TypedOp& op, const FunctionName& body, Inputs inputs,
                 std::span<TensorFacts> outputs, int depth) {
    std::vector<const TensorFacts*> variables;
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i].handle = inputs[i]->handle;
      variables.push_back(&outputs[i]);
    }
    if (std::ranges::count(op.outputs, DType::kVariant, &Port::dtype) == 0) return;
    // The body may be the first to say what a list holds.
    std::vector<TensorFacts> results = ResultsOf(body, op, variables, depth);
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i].handle.empty()) outputs[i].handle = std::move(results[i].handle);
    }
  }

  void InferBranches(const TypedOp& op, std::span<const FunctionName> branches, Inputs arguments,
                     std::span<TensorFacts> outputs, int depth) {
    // As in TensorFlow, the outputs' shapes are those that the node declares, or else unknown.
    if (std::ranges::none_of(op.outputs, IsHandle)) return;
    std::vector<TensorFacts> either;
    for (const FunctionName& branch : branches) {
      const std::vector<TensorFacts> results = ResultsOf(branch, op, arguments, depth);
      if (results.empty()) return;
      if (either.empty()) either = results;
      for (size_t i = 0; i < results.size(); ++i) {
        either[i].handle = RelaxHandles(either[i].handle, results[i].handle);
      }
    }
    for (size_t i = 0; i < either.size(); ++i) outputs[i].handle = std::move(either[i].handle);
  }

  // The shapes and handle data of one for each of the op's outputs, or none if they cannot be told.
  // As in TensorFlow, only a direct call answers for the faults of its function before it runs.
  std::vector<TensorFacts> ResultsOf(const FunctionName& callee, const TypedOp& op,
                                     Inputs arguments, int depth) {
    const std::shared_ptr<const Function> function = owner_.FindFunction(callee.name);
    if (function == nullptr || depth >= kMaxCallDepth || ++calls_ > kMaxCalls) return {};
    std::shared_ptr<const FunctionBody> body;
    try {
      body = function->Instantiate(owner_, callee.attrs);
      return ResultsOf(*body, op, arguments, depth);
    } catch (const Error&) {
      if (body != nullptr && IsDirectCall(op)) throw;
      return {};
    }
  }

  std::vector<TensorFacts> ResultsOf(const FunctionBody& body, const TypedOp& op, Inputs arguments,
                                     int depth) {
    const std::span<const Port> ports = std::span(op.inputs).last(arguments.size());
    if (!std::ranges::equal(body.arguments, ports, {}, &Output::dtype, &Port::dtype) ||
        body.results.size() != op.outputs.size()) {
      return {};
    }
    FactsByNode known;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Node* argument = body.arguments[i].node;
      TensorFacts& facts = known[argument].emplace_back(*arguments[i]);
      if (facts.handle.empty() && !argument->hints.empty())
        facts.handle = argument->hints[0].handle;
    }
    std::vector<TensorFacts> results(body.results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const auto [node, index] = body.results[i];
      const TensorFacts& facts = FactsOf(node, known, depth + 1)[index];
      results[i].shape = facts.shape;
      results[i].handle = facts.handle;
    }
    return results;
  }

  const Graph& owner_;
  const TensorFacts unknown_ = {};
  Resources no_resources_;
  int calls_ = 0;
};

// Whether all that was inferred from `before` still holds.
bool StillHolds(const TensorFacts& before, const TensorFacts& after) {
  const auto same = [](const HandleType& a, const HandleType& b) {
    return a.dtype == b.dtype && a.shape == b.shape;
  };
  return !before.value && !before.partial_value && before.shape == after.shape &&
         std::ranges::equal(before.handle, after.handle, same);
}

OutputHint& HintOf(const Output& output) {
  std::vector<OutputHint>& hints = output.node->hints;
  if (hints.size() <= output.index) hints.resize(output.index + 1);
  return hints[output.index];
}

}  // namespace

Shape Graph::ShapeOf(const Output& output) const { return FactsOf(output).shape; }

TensorFacts Graph::FactsOf(const Output& output, const Graph* owner) const {
  CheckOutput(output);
  const std::lock_guard lock(facts_mutex_);
  if (const auto found = facts_.find(output.node); found != facts_.end()) {
    return found->second[output.index];
  }
  return Inference(owner != nullptr ? *owner : *this).FactsOf(output.node, facts_, 0)[output.index];
}

void Graph::Infer(const Node* node) const {
  const std::lock_guard lock(facts_mutex_);
  if (!facts_.contains(node)) Inference(*this).FactsOf(node, facts_, 0);
}

void Graph::MergeShape(const Output& output, const Shape& shape) {
  const Shape known = ShapeOf(output);
  Require(known.IsCompatibleWith(shape), output, " has shape ", known, ", which is not ", shape);
  facts_.at(output.node)[output.index].shape = ShapeContext::Merge(known, shape, "shapes");
  MergeIfCompatible(HintOf(output).shape, shape);
}

void Graph::SetHandle(const Output& output, std::vector<HandleType> handle) {
  CheckOutput(output);
  if (const auto found = facts_.find(output.node); found != facts_.end()) {
    found->second[output.index].handle = handle;
  }
  HintOf(output).handle = std::move(handle);
}

void Graph::RefreshFacts(const Node* node) {
  const auto entry = facts_.extract(node);
  if (entry.empty()) return;
  try {
    const std::vector<TensorFacts>& before = entry.mapped();
    const std::vector<TensorFacts>& after = Inference(*this).FactsOf(node, facts_, 0);
    const size_t kept = std::min(before.size(), after.size());
    if (std::equal(before.begin(), before.begin() + std::ptrdiff_t(kept), after.begin(),
                   StillHolds))
      return;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): whoever asks next gets the error.
  }
  for (std::vector<const Node*> pending = {node}; !pending.empty();) {
    const Node* current = pending.back();
    pending.pop_back();
    for (const Consumer& consumer : current->consumers) {
      if (IsBackEdge(consumer.node->inputs[consumer.index])) continue;
      if (facts_.erase(consumer.node) > 0) pending.push_back(consumer.node);
    }
  }
}

}  // namespace tenon
