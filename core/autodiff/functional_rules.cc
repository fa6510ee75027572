#include "core/autodiff/functional_rules.h"

#include <algorithm>
#include <optional>

#include "core/autodiff/dependencies.h"
#include "core/autodiff/trace.h"

namespace tenon::autodiff {

std::vector<bool> NeededInputs(const GradContext& g, int first) {
  std::vector<bool> needed;
  for (int i = first; i < g.num_inputs(); ++i) {
    needed.push_back(g.Needs(i) && IsDifferentiable(g.dtype(i)));
  }
  return needed;
}

std::vector<bool> OutputsWithGradients(const GradContext& g) {
  std::vector<bool> found(g.num_outputs());
  for (int i = 0; i < g.num_outputs(); ++i) {
    found[i] = g.HasDy(i) && IsDifferentiable(g.output_dtype(i));
  }
  return found;
}

void AppendOutputs(NodeGradient& n, NodeSpec change, std::string_view dtypes_attr,
                   std::span<const DType> dtypes) {
  const TypedOp& op = *n.node->op;
  std::vector<DType> all = DTypesOf(op.outputs);
  all.insert(all.end(), dtypes.begin(), dtypes.end());
  for (const char* name : {"output_shapes", "_output_shapes"}) {
    const AttrValue* listed = op.attrs.Find(name);
    if (listed == nullptr || listed->kind() != AttrKind::kShape || listed->list_size() == 0)
      continue;
    std::vector<Shape> shapes(listed->Shapes().begin(), listed->Shapes().end());
    shapes.resize(all.size(), Shape::UnknownRank());
    change.attrs.Set(name, std::move(shapes));
  }
  if (!dtypes_attr.empty()) change.attrs.Set(dtypes_attr, std::move(all));
  RewriteNode(n.node, change);
}

void SetInputGradients(NodeGradient& n, int first, std::vector<Gradient> gradients) {
  std::optional<Dependencies> dependencies;
  for (int i = first; i < n.g.num_inputs(); ++i) {
    Gradient& gradient = gradients[i - first];
    if (!n.g.Needs(i)) continue;
    if (!gradient && GradientTypeOf(n.g.x(i)).dtype != DType::kInvalid) {
      if (!dependencies) dependencies = DependenciesOf(n.g.op(), *n.node->graph);
      if (std::ranges::any_of(*dependencies, [&](const Bits& row) { return row[i]; })) {
        gradient = ZerosLike(n.g.x(i));
      }
    }
    n.g.Set(i, std::move(gradient));
  }
}

}  // namespace tenon::autodiff
