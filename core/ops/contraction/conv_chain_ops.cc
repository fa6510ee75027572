// _FusedConvChain stands for a depthwise convolution and one or both of its neighbours. `stages`
// gives each one's op and attributes. `weights` holds each one's filter, followed in all but the
// last by its scale and bias if it has them. The last one's epilogue is the op's own.
#include "core/cpu/conv_chain.h"
#include "core/ops/contraction/conv_kernels.h"
#include "core/ops/contraction/conv_problem.h"
#include "core/ops/contraction/fused_tail.h"

namespace tenon {
namespace {

// One stage's attributes, and the positions of its inputs. 0 means that it has none.
struct Link {
  ConvChain::Stage stage;
  const Attrs* attrs;
  int filter;
  int scale = 0;
  int bias = 0;
  Activation activation = {};
  std::shared_ptr<const Memory> packed = {};

  ConvKind kind() const {
    return stage == ConvChain::kDepthwise ? ConvKind::kDepthwise : ConvKind::k2D;
  }
};

std::vector<Link> LinksOf(const OpContext& c) {
  const std::span<const FunctionName> stages = c.attrs().Get("stages").Functions();
  int stage = stages[0].name == "Conv2D" ? ConvChain::kExpand : ConvChain::kDepthwise;
  Require(stage + stages.size() <= ConvChain::kNumStages, "there are too many stages");
  std::vector<Link> links;
  int next = 1;
  for (const FunctionName& op : stages) {
    Link& link =
        links.emplace_back(Link{static_cast<ConvChain::Stage>(stage++), &op.attrs, next++});
    if (links.size() == stages.size() || !op.attrs.Has("activation")) continue;
    if (op.attrs.Bool("has_scale")) link.scale = next++;
    if (op.attrs.Bool("has_bias")) link.bias = next++;
    link.activation = ActivationOf(op.attrs);
  }
  Require(next == c.InputRange("weights").end, "the weights do not match the stages");
  return links;
}

void ConvChainShape(ShapeContext& c) {
  Shape shape = c.Input(0);
  for (const Link& link : LinksOf(c)) {
    const ConvProblem problem(link.kind(), *link.attrs, shape, c.Input(link.filter),
                              c.at_run_time());
    shape = problem.OutputShape();
    if (!c.at_run_time()) continue;
    Require(!problem.channels_first(), "every stage must have its channels last");
    Require(link.stage != ConvChain::kProject ||
                std::ranges::all_of(problem.Geometry().axes, &ConvAxis::is_identity),
            "the stage after the depthwise one must be pointwise");
    for (const int term : {link.scale, link.bias}) {
      Require(term == 0 || c.Input(term) == shape.Sub(-1), "a scale or a bias has shape ",
              c.Input(term), ", but there are ", shape.dim(-1), " channels");
    }
  }
  SetProductShape(c, shape);
}

// For images so small that some tensor is empty.
Kernel BindOneByOne(std::vector<Link> links, FusedTail tail) {
  tail.ApplySeparately();
  return [links = std::move(links), tail](Step& s) {
    Tensor value = s.input(0).View();
    for (const Link& link : links) {
      Attrs attrs;
      for (const char* name : {"strides", "padding", "explicit_paddings", "dilations"}) {
        attrs.Set(name, link.attrs->Get(name));
      }
      value = CallOp1(link.kind() == ConvKind::k2D ? "Conv2D" : "DepthwiseConv2dNative",
                      {value, s.input(link.filter)}, attrs);
      if (link.scale > 0) value = CallOp1("Mul", {value, s.input(link.scale)});
      if (link.bias > 0) value = CallOp1("AddV2", {value, s.input(link.bias)});
      ApplyActivation(link.activation, value.data<float>(), value.data<float>(), value.size());
    }
    tail.Run(s, [&](void* out, const Epilogue&) {
      CopyElements(DType::kFloat, out, value.data(), value.size());
    });
  };
}

Kernel ConvChainCpu(const BindContext& c) {
  std::vector<Link> links = LinksOf(c);
  ConvChain::PerStage<std::optional<ConvGeometry>> geometries;
  Shape shape = c.shape(0);
  bool is_usual = shape.num_elements() > 0;
  for (const Link& link : links) {
    const ConvProblem problem(link.kind(), *link.attrs, shape, c.shape(link.filter), true);
    geometries[link.stage] = problem.Geometry();
    shape = problem.OutputShape();
    is_usual = is_usual && shape.num_elements() > 0 && c.constant(link.filter) != nullptr &&
               c.shape(link.filter).num_elements() > 0;
  }
  FusedTail tail(c, shape);
  if (!is_usual) return BindOneByOne(std::move(links), tail);
  if (tail.period() != 0 && tail.period() != shape.dim(-1)) tail.ApplySeparately();

  ConvChain chain(geometries);
  for (Link& link : links)
    link.packed = PackFilter(c, *c.constant(link.filter), chain.plan(link.stage));
  return [chain = std::move(chain), links = std::move(links), tail](Step& s) {
    const auto term = [&](int input) { return input > 0 ? s.in<float>(input) : nullptr; };
    ConvChain::PerStage<ConvChain::Weights> weights;
    for (const Link& link : links) {
      weights[link.stage] = {link.packed->data<float>(),
                             {term(link.scale), term(link.bias), nullptr, link.activation}};
    }
    tail.Run(s, [&](void* out, const Epilogue& epilogue) {
      weights[links.back().stage].epilogue = epilogue;
      chain.Run(s.in<float>(0), weights, static_cast<float*>(out),
                s.Scratch(static_cast<int64_t>(chain.ScratchBytes())));
    });
  };
}

constexpr OpSpec kOps[] = {
    {.signature = "_FusedConvChain(input: float32, weights: N*float32, args: num_args*float32) "
                  "-> (output: float32)",
     .attrs = "stages: list(func) >= 2; N: int >= 2" TENON_FUSED_ATTRS,
     .shape = ConvChainShape,
     .cpu = ConvChainCpu},
};

}  // namespace

OpList ConvChainOps() { return kOps; }

}  // namespace tenon
