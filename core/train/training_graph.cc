#include "core/train/training_graph.h"

#include <algorithm>
#include <unordered_set>

#include "core/autodiff/graph_gradients.h"
#include "core/graph/build.h"
#include "core/graph/variable.h"

namespace tenon::train {
namespace {

using autodiff::GraphBuilder;
using autodiff::Op;
using autodiff::Value;

std::string UnusedScope(const Graph& graph) {
  std::string scope = "training";
  for (int i = 1; graph.HasScope(scope); ++i) scope = StrCat("training_", i);
  return scope;
}

// The nodes between the variables and `output`, in order of creation.
std::vector<const Node*> NodesBetween(std::span<const ModelVariable* const> variables,
                                      const Output& output) {
  std::unordered_set<const Node*> downstream;
  std::vector<const Node*> pending;
  for (const ModelVariable* variable : variables) pending.push_back(variable->node);
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    for (const Consumer& consumer : node->consumers) {
      if (downstream.insert(consumer.node).second) pending.push_back(consumer.node);
    }
  }
  std::vector<const Node*> nodes = NodesNeededFor({&output, 1}, {}, {});
  std::erase_if(nodes, [&](const Node* node) { return !downstream.contains(node); });
  return nodes;
}

// Differentiating a call or a loop rewrites it to keep more, which serving should not pay for.
void CopyIfRewritten(Graph& graph, std::span<const Node* const> nodes, const std::string& scope,
                     TrainingGraph& training) {
  const auto calls = [](const Node* node) { return autodiff::IsFunctionalOp(node->op->name); };
  if (std::ranges::none_of(nodes, calls)) return;
  for (const Node* node : nodes) {
    Node* copy =
        graph.AddNode(graph.UniqueName(StrCat(scope, "/", node->name)), node->op, node->device);
    copy->hints = node->hints;
    training.copies[node] = copy;
  }
  for (const Node* node : nodes) {
    std::vector<Output> inputs;
    for (const Output& input : node->inputs) inputs.push_back(training.InTraining(input));
    std::vector<Node*> controls;
    for (Node* each : node->control_inputs) controls.push_back(training.InTraining({each, 0}).node);
    graph.Connect(training.copies.at(node), std::move(inputs), std::move(controls));
  }
}

class UpdateBuilder {
 public:
  UpdateBuilder(GraphBuilder& builder, const OptimizerConfig& config, TrainingGraph& training)
      : builder_(builder), config_(config), training_(training) {}

  Node* Add(std::string_view op, std::vector<Output> inputs, Attrs attrs,
            std::vector<Node*> after) {
    return BuildNode(builder_.graph(),
                     {.op = std::string(op),
                      .name = builder_.graph().UniqueName(StrCat(builder_.scope(), "/", op)),
                      .inputs = std::move(inputs),
                      .attrs = std::move(attrs),
                      .control_inputs = std::move(after)});
  }

  // Returns the last node. All of them follow `last`.
  Node* Update(const ModelVariable& variable, const autodiff::Gradient& gradient, Node* last) {
    const DType dtype = variable.handle.object<Variable>().dtype();
    const bool is_reference = variable.node->op->outputs[0].is_ref;
    const UpdatePlan plan =
        PlanUpdate(config_, is_reference ? UpdateTarget::kReference : UpdateTarget::kResource,
                   gradient.is_sparse());
    std::map<std::string, Output> values = {{"var", {variable.node, 0}},
                                            {"grad", builder_.Use(gradient.values)}};
    if (gradient.is_sparse()) {
      values["indices"] = builder_.Use(gradient.indices);
      values["rows"] = Constant(Tensor::Scalar(variable.shape.dim(0)));
    }
    for (const UpdatePlan::Slot& slot : plan.slots) {
      Node* node =
          Add(is_reference ? "VariableV2" : "VarHandleOp", {},
              {{"dtype", dtype}, {"shape", variable.shape}, {std::string(kSlotAttr), true}}, {});
      training_.slots.push_back({node, &variable, slot});
      values[slot.name] = {node, 0};
    }
    const auto run = [&](const UpdatePlan::Step& step, const std::vector<Output>& inputs) {
      last = Add(step.op, inputs, step.AttrsFor(dtype), {last});
      std::vector<Output> outputs;
      for (int i = 0; i < last->num_outputs(); ++i) outputs.push_back({last, i});
      return outputs;
    };
    plan.Follow(std::move(values), [&](const char* name) { return Scalar(name, dtype); }, run);
    return last;
  }

 private:
  Output Constant(Tensor value) { return builder_.Use(builder_.Constant(std::move(value))); }

  Output Scalar(const char* name, DType dtype) {
    const bool varies = OptimizerConfig::Varies(name);
    Output& scalar = (varies ? training_.scalars : constants_)[{name, dtype}];
    if (scalar.node != nullptr) return scalar;
    return scalar =
               varies
                   ? Output{Add("Placeholder", {}, {{"dtype", dtype}, {"shape", Shape{}}}, {}), 0}
                   : Constant(config_.Scalar(name, dtype, 1).value());
  }

  GraphBuilder& builder_;
  const OptimizerConfig& config_;
  TrainingGraph& training_;
  std::map<std::pair<std::string, DType>, Output> constants_;
};

}  // namespace

Output TrainingGraph::InTraining(const Output& original) const {
  const auto found = copies.find(original.node);
  return found == copies.end() ? original : Output{found->second, original.index};
}

TrainingGraph::TrainingGraph(Graph& graph, const Output& output, const Loss& loss_kind,
                             const OptimizerConfig& optimizer,
                             std::span<const ModelVariable* const> candidates,
                             bool skips_unconnected) {
  autodiff::Job job(graph);
  graph.CheckOutput(output);
  GraphBuilder builder(graph, UnusedScope(graph));
  UpdateBuilder updates(builder, optimizer, *this);
  CopyIfRewritten(graph, NodesBetween(candidates, output), builder.scope(), *this);

  const Value result = builder.Wrap(InTraining(output));
  Value mean;
  if (loss_kind.kind == Loss::Kind::kCustom) {
    Require(Contains(kFloats | kHalves, result.dtype()), "the loss must hold floats, but ", output,
            " is ", result.dtype());
    mean = MeanOfAll(result);
  } else {
    labels = {
        updates.Add("Placeholder", {}, {{"dtype", loss_kind.LabelsDType(result.dtype())}}, {}), 0};
    output_shape = builder.Use(Op("Shape", {result}, {{"out_type", DType::kInt64}}));
    static_output_shape = result.shape();
    mean = loss_kind.Of(result, builder.Wrap(labels));
  }
  loss = builder.Use(autodiff::Cast(mean, DType::kDouble));

  autodiff::GradientRequest request{.ys = {builder.Use(mean)},
                                    .seeds = {autodiff::ScalarLike(1, mean)}};
  for (const ModelVariable* variable : candidates) request.xs.push_back({variable->node, 0});
  const std::vector<autodiff::Gradient> gradients = AddGradients(job, builder, std::move(request));

  // No variable changes until everything that can fail, or that reads one, has run.
  std::vector<Node*> computed = {loss.node};
  for (size_t i = 0; i < candidates.size(); ++i) {
    Require(gradients[i] || skips_unconnected, "the loss has no gradient for the variable '",
            candidates[i]->node->name, "'");
    for (const Value& part : {gradients[i].values, gradients[i].indices}) {
      if (part) computed.push_back(builder.Use(Op("Identity", {part})).node);
    }
  }
  Node* barrier = updates.Add("NoOp", {}, {}, std::move(computed));
  std::vector<Node*> applied;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (!gradients[i]) continue;
    trained.push_back(candidates[i]);
    applied.push_back(updates.Update(*candidates[i], gradients[i], barrier));
  }
  if (trained.empty()) {
    Fail(Code::kFailedPrecondition, "the loss depends on no trainable variable");
  }
  update = updates.Add("NoOp", {}, {}, std::move(applied));
  job.Commit();
}

}  // namespace tenon::train
