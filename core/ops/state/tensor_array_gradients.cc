// Each tensor array has a twin that holds its elements' gradients, and in which writes add up. The
// gradient of a flow is the twin's flow: its value means nothing, but it orders the twin's ops.
#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

struct Twin {
  Twin(const GradContext& g, const Value& after) {
    const Values outputs =
        OpN("TensorArrayGradV3", {g.x(0), after}, {{"source", g.builder().WalkName()}});
    handle = outputs[0];
    flow = outputs[1];
  }

  Value handle;
  Value flow;
};

// The twin as an op that writes sees it. The op must have run, since it may grow the array.
Twin TwinAfterWrite(GradContext& g) {
  g.Set(3, g.dy());
  return {g, g.dy() + Op("StopGradient", {g.y()})};
}

void Read(GradContext& g) {
  const Twin twin(g, g.x(2));
  g.Set(2, Op("TensorArrayWriteV3", {twin.handle, g.x(1), g.dy(), twin.flow}));
}

void Gather(GradContext& g) {
  const Twin twin(g, g.x(2));
  g.Set(2, Op("TensorArrayScatterV3", {twin.handle, g.x(1), g.dy(), twin.flow}));
}

void Concat(GradContext& g) {
  const Twin twin(g, g.x(1));
  g.Set(1, Op("TensorArraySplitV3", {twin.handle, g.dy(), g.y(1), twin.flow}));
}

void Store(GradContext& g, std::string_view load) {
  const Twin twin = TwinAfterWrite(g);
  if (g.Needs(2)) g.Set(2, Op(load, {twin.handle, g.x(1), twin.flow}, {{"dtype", g.dtype(2)}}));
}

void Split(GradContext& g) {
  const Twin twin = TwinAfterWrite(g);
  if (g.Needs(1)) {
    g.Set(1, Op("TensorArrayConcatV3", {twin.handle, twin.flow}, {{"dtype", g.dtype(1)}}));
  }
}

constexpr GradientRule kRules[] = {
    {"TensorArrayReadV3", Read, kAllX},
    {"TensorArrayGatherV3", Gather, kAllX},
    {"TensorArrayConcatV3", Concat, kAllX | kY1},
    {"TensorArrayWriteV3", [](GradContext& g) { Store(g, "TensorArrayReadV3"); }, kX1 | kY0},
    {"TensorArrayScatterV3", [](GradContext& g) { Store(g, "TensorArrayGatherV3"); }, kX1 | kY0},
    {"TensorArraySplitV3", Split, kY0},
};

}  // namespace

GradientList TensorArrayGradients() { return kRules; }

}  // namespace tenon::autodiff
