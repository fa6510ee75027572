// Graph::ShapeOf: static inference over nodes, and through the functions that they call.
#include <algorithm>

#include "core/graph/function.h"
#include "core/graph/graph.h"
#include "core/graph/inference.h"

namespace tenon {
namespace {

// Static inference evaluates shape arithmetic, not weights.
constexpr size_t kMaxInferredBytes = 64 << 10;
// Past these, a call's results have unknown shapes. Functions may recurse, or multiply.
constexpr int kMaxCallDepth = 32;
constexpr int kMaxCalls = 20'000;

using FactsByNode = std::unordered_map<const Node*, std::vector<TensorFacts>>;

// Exporters record what they inferred, including the shapes of function results.
void ApplyRecordedShapes(const Node& node, std::span<TensorFacts> outputs) {
  const AttrValue* recorded = node.op->attrs.Find("_output_shapes");
  if (recorded == nullptr || recorded->kind() != AttrKind::kShape || !recorded->is_list()) return;
  for (size_t i = 0; i < std::min(outputs.size(), recorded->list_size()); ++i) {
    Shape& shape = outputs[i].shape;
    if (shape.IsCompatibleWith(recorded->Shapes()[i])) {
      shape = ShapeContext::Merge(shape, recorded->Shapes()[i], "shapes");
    }
  }
}

bool IsCall(const TypedOp& op) {
  const AttrValue* opaque = op.attrs.Find("_disable_call_shape_inference");
  if (op.def == nullptr || (opaque != nullptr && *opaque == AttrValue(true))) return false;
  return IsDirectCall(op) || op.name.ends_with("PartitionedCall");
}

class Inference {
 public:
  explicit Inference(const Graph& owner) : owner_(owner) {}

  // Adds to `known` all that `output` depends on.
  const TensorFacts& FactsOf(const Output& output, FactsByNode& known, int depth) {
    // An explicit stack, since a chain of nodes can be longer than the call stack is deep.
    for (std::vector<const Node*> pending = {output.node}; !pending.empty();) {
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
    return known.at(output.node)[output.index];
  }

 private:
  std::vector<TensorFacts> Infer(const Node& node, std::span<const TensorFacts* const> inputs,
                                 int depth) {
    try {
      std::vector<TensorFacts> outputs = InferShapes(*node.op, inputs);
      if (IsCall(*node.op)) InferCall(*node.op, inputs, outputs, depth);
      ApplyRecordedShapes(node, outputs);
      InferValues(*node.op, {node.name, no_resources_}, inputs, kMaxInferredBytes, outputs);
      return outputs;
    } catch (Error& error) {
      error.AddContext(Describe(node.name, *node.op));
      throw;
    }
  }

  void InferCall(const TypedOp& call, std::span<const TensorFacts* const> inputs,
                 std::span<TensorFacts> outputs, int depth) {
    if (depth >= kMaxCallDepth || ++calls_ > kMaxCalls) return;
    const auto body = Instantiate(owner_, CalledFunctions(call).front());
    if (body->arguments.size() != inputs.size() || body->results.size() != outputs.size()) return;
    FactsByNode known;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (body->arguments[i].dtype() != call.inputs[i].dtype) return;
      known[body->arguments[i].node] = {*inputs[i]};
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const TensorFacts& result = FactsOf(body->results[i], known, depth + 1);
      outputs[i].shape = result.shape;
      outputs[i].handle = result.handle;
    }
  }

  const Graph& owner_;
  const TensorFacts unknown_ = {};
  Resources no_resources_;
  int calls_ = 0;
};

}  // namespace

Shape Graph::ShapeOf(const Output& output) const {
  CheckOutput(output);
  const std::lock_guard lock(facts_mutex_);
  return Inference(*this).FactsOf(output, facts_, 0).shape;
}

}  // namespace tenon
