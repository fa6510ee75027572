// That each rewrite happens, and agrees with the graph as written. tests/conformance compares many
// more forms of them with TensorFlow.
#include <catch2/catch.hpp>

#include "tests/core/test_graph.h"

namespace tenon {
namespace {

using Ints = std::vector<int64_t>;

std::string StepsOf(const Shape& shape, Output (*build)(TestGraph&, Output)) {
  TestGraph plain({.optimize = false});
  TestGraph fast;
  const Tensor input = Floats(shape, -1, 0.125);
  const Output plain_x = plain.Placeholder(shape);
  const Output x = fast.Placeholder(shape);
  const Output y = build(fast, x);
  const Tensor expected = plain.Run(build(plain, plain_x), {{plain_x, input}});
  for (int run = 0; run < 2; ++run) {
    const Tensor found = fast.Run(y, {{x, input}});
    REQUIRE(found.shape() == expected.shape());
    float worst = 0;
    for (int64_t i = 0; i < found.size(); ++i) {
      const float difference = std::abs(found.data<float>()[i] - expected.data<float>()[i]);
      if (!(difference <= worst)) worst = difference;
    }
    CHECK(worst < 1e-5);
  }
  return fast.Steps(y, {{x, input}});
}

Output Weights(TestGraph& g, const Shape& shape) { return g.Const(Floats(shape, -0.5, 0.0625)); }

Output Matrix(TestGraph& g, const std::vector<int32_t>& pairs) {
  return g.Const(Tensor::Of<int32_t>({std::ssize(pairs) / 2, 2}, pairs));
}

Output Conv(TestGraph& g, Output x, const char* padding) {
  return g.Op("Conv2D", {x, Weights(g, {3, 3, 4, 4})},
              {{"strides", Ints(4, 1)}, {"padding", padding}});
}

}  // namespace

TEST_CASE("Constants fold, and equal work is done once") {
  CHECK(StepsOf({3}, [](TestGraph& g, Output x) {
          const Output axis = g.Op("Neg", {g.Const(Tensor::Scalar(1))});
          const Output same = g.Op("Mul", {g.Op("Identity", {x}), g.Const(Floats({}))});
          return g.Op("Pack", {g.Op("Cumsum", {x, axis}), g.Op("Cumsum", {x, axis}), same});
        }) == "Cumsum Pack");
}

TEST_CASE("Bias, batch norm, residual and activation join a convolution") {
  CHECK(StepsOf({2, 5, 5, 4}, [](TestGraph& g, Output x) {
          const Output each = Weights(g, {4});
          const Output biased = g.Op("BiasAdd", {Conv(g, x, "SAME"), each});
          const Output normal =
              g.Op("FusedBatchNormV3", {biased, each, each, each, g.Const(Floats({4}))},
                   {{"is_training", false}});
          return g.Op("Relu", {g.Op("AddV2", {x, normal})});
        }) == "_FusedConv2D");
}

TEST_CASE("An epilogue reaches through a reshape") {
  CHECK(StepsOf({6, 4}, [](TestGraph& g, Output x) {
          const Output shape = g.Const(Tensor::Vector<int32_t>({2, 3, 5}));
          const Output product = g.Op("Reshape", {g.Op("MatMul", {x, Weights(g, {4, 5})}), shape});
          return g.Op("Tanh", {g.Op("BiasAdd", {product, Weights(g, {5})})});
        }) == "_FusedMatMul Reshape");
}

TEST_CASE("Padding and space-to-batch become a convolution's attributes") {
  CHECK(StepsOf({1, 6, 6, 4}, [](TestGraph& g, Output x) {
          return Conv(g, g.Op("Pad", {x, Matrix(g, {0, 0, 1, 0, 2, 1, 0, 0})}), "VALID");
        }) == "Conv2D");
  CHECK(StepsOf({1, 7, 6, 4}, [](TestGraph& g, Output x) {
          const Output block = g.Const(Tensor::Vector<int32_t>({2, 2}));
          const Output split = g.Op("SpaceToBatchND", {x, block, Matrix(g, {2, 3, 2, 2})});
          return g.Op("BatchToSpaceND", {Conv(g, split, "VALID"), block, Matrix(g, {0, 1, 0, 0})});
        }) == "Conv2D");
}

TEST_CASE("A depthwise convolution runs in one step with its pointwise neighbours") {
  CHECK(StepsOf({2, 30, 30, 4}, [](TestGraph& g, Output x) {
          const Attrs same = {{"strides", Ints(4, 1)}, {"padding", "SAME"}};
          Output y = g.Op("Conv2D", {x, Weights(g, {1, 1, 4, 40})}, same);
          y = g.Op("DepthwiseConv2dNative", {g.Op("Relu6", {y}), Weights(g, {3, 3, 40, 1})}, same);
          y = g.Op("Relu6", {g.Op("BiasAdd", {y, Weights(g, {40})})});
          return g.Op("AddV2", {g.Op("Conv2D", {y, Weights(g, {1, 1, 40, 4})}, same), x});
        }) == "_FusedConvChain");
}

TEST_CASE("A block that is only sampled computes only those pixels") {
  CHECK(StepsOf({1, 8, 7, 4}, [](TestGraph& g, Output x) {
          const auto pointwise = [&](Output image, int64_t stride) {
            return g.Op("Conv2D", {image, Weights(g, {1, 1, 4, 4})},
                        {{"strides", Ints{1, stride, stride, 1}}, {"padding", "VALID"}});
          };
          return pointwise(g.Op("AddV2", {pointwise(Conv(g, x, "SAME"), 1), x}), 2);
        }) == "Conv2D StridedSlice _FusedConv2D Conv2D");
}

TEST_CASE("Scores, scale, mask, softmax and mixing become one step") {
  CHECK(StepsOf({2, 9, 4}, [](TestGraph& g, Output x) {
          Output scores = g.Op("BatchMatMulV2", {x, x}, {{"adj_y", true}});
          scores = g.Op("RealDiv", {scores, g.Const(Tensor::Scalar(2.0f))});
          const Output weights = g.Op("Softmax", {g.Op("AddV2", {scores, Weights(g, {9, 9})})});
          return g.Op("Einsum", {weights, x}, {{"equation", "bqk,bkd->qbd"}});
        }) == "_Attention");
}

TEST_CASE("A constant predicate leaves only the branch that it takes") {
  CHECK(StepsOf({3}, [](TestGraph& g, Output x) {
          const Output off = g.Op("Switch", {x, g.Const(Tensor::Scalar(true))});
          return g.Op("Merge", {g.Op("Neg", {off}), g.Op("L2Loss", {{off.node, 1}})});
        }) == "L2Loss");
}

}  // namespace tenon
