#include <atomic>
#include <catch2/catch.hpp>
#include <thread>

#include "tests/core/test_graph.h"

namespace tenon {
namespace {

using Catch::Contains;

// y = x * w, where every element of the variable w is the same.
struct Linear : TestGraph {
  void Set(float value) { Run(assign, {{source, Floats({8, 8}, value, 0)}}); }
  Tensor Answer(Dim batch = 1) { return Run(y, {{x, Floats({batch, 8}, 1, 0)}}); }
  bool ReadsAtRunTime() {
    return Steps(y, {{x, Floats({1, 8})}}).find("ReadVariableOp") != std::string::npos;
  }

  Output x = Placeholder({kUnknownDim, 8});
  Output w = Variable({8, 8});
  Output y = Op("MatMul", {x, Read(w)});
  Output source = Placeholder({8, 8});
  Output assign = Op("AssignVariableOp", {w, source});
};

// A version 1 loop that never ends.
Output EndlessLoop(TestGraph& g) {
  Graph& graph = g.graph();
  const Output enter = g.Op("Enter", {g.Const(Tensor::Scalar(true))}, {{"frame_name", "loop"}});
  Node* merge = graph.AddNode(
      "merge", MakeTypedOp(graph.ops().Get("Merge"), {{"T", DType::kBool}, {"N", 2}}));
  const Output branch = g.Op("Switch", {{merge, 0}, g.Op("LoopCond", {{merge, 0}})});
  graph.Connect(merge, {enter, g.Op("NextIteration", {{branch.node, 1}})}, {});
  return g.Op("Exit", {branch});
}

}  // namespace

TEST_CASE("Variables are constants until they change, and again once they settle") {
  Linear g;
  CHECK(ErrorOf([&] { g.Answer(); }).code() == Code::kFailedPrecondition);
  for (const float value : {1, 2, 3}) {
    g.Set(value);
    CHECK(Identical(g.Answer(), Floats({1, 8}, 8 * value, 0)));
  }
  CHECK(g.ReadsAtRunTime());
  for (int i = 0; i < 20; ++i) g.Answer();
  CHECK_FALSE(g.ReadsAtRunTime());
  g.Set(4);
  CHECK(Identical(g.Answer(), Floats({1, 8}, 32, 0)));
}

TEST_CASE("Callers with changing shapes see whole weights, never older than the last write") {
  Linear g;
  g.Set(0);
  std::atomic<int> written = 0;
  std::atomic<int> wrong = 0;
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&] {
      for (Dim call = 0; written < 60; ++call) {
        const int at_least = written;
        const Tensor answer = g.Answer(1 + call % 23);
        const float first = *answer.data<float>();
        wrong += first < 8 * at_least || !Identical(answer, Floats(answer.shape(), first, 0));
      }
    });
  }
  for (int value = 1; value <= 60; ++value) {
    g.Set(value);
    written = value;
    std::this_thread::sleep_for(std::chrono::microseconds(value % 5 * 300));
  }
  for (std::thread& caller : callers) caller.join();
  CHECK(wrong == 0);
}

TEST_CASE("Neither a feed nor a fetch shares its elements with the session") {
  Linear g;
  Tensor fed = Floats({8, 8});
  g.Run(g.assign, {{g.source, fed}});
  const Output constant = g.Const(Floats({8, 8}));
  const Output read = g.Read(g.w);
  Tensor echo = g.Run(g.source, {{g.source, fed}});
  CHECK(echo.data() != fed.data());
  *fed.data<float>() = -1;
  for (const Output fetch : {constant, read, constant, read}) {
    Tensor result = g.Run(fetch);
    CHECK(Identical(result, Floats({8, 8})));
    *result.data<float>() = -2;
  }
}

TEST_CASE("A wrong feed is named, and the next good call works") {
  Linear g;
  g.Set(1);
  const auto message = [&](const TestGraph::Feeds& feeds) {
    const Error error = ErrorOf([&] { g.Run(g.y, feeds); });
    CHECK(error.code() == Code::kInvalidArgument);
    CHECK(Identical(g.Answer(), Floats({1, 8}, 8, 0)));
    return std::string(error.what());
  };
  CHECK_THAT(message({}), Contains(g.x.node->name) && Contains("[?,8]"));
  CHECK_THAT(message({{g.x, Floats({2, 5})}}), Contains("should have shape [?,8], but has [2,5]"));
  CHECK_THAT(message({{g.x, Floats({8})}}), Contains("but has [8]"));
  CHECK_THAT(message({{g.x, Tensor::Scalar(1)}}), Contains("must be float32, but is int32[]"));
  CHECK_THAT(message({{g.x, Floats({1, 8})}, {g.x, Floats({1, 8})}}), Contains("more than once"));
}

TEST_CASE("A feed may break its placeholder's shape, as in TensorFlow's C API") {
  TestGraph g;
  const Output x = g.Placeholder({2, 3});
  const Output size = g.Op("Size", {x});
  for (const Shape& shape : {Shape{2, 3}, Shape{2, 5}, Shape{7}, Shape{2, 3}}) {
    CHECK(g.Run(size, {{x, Floats(shape)}}).scalar<int32_t>() == shape.num_elements());
  }
}

TEST_CASE("Shape arithmetic runs again only for a new shape") {
  TestGraph g;
  const Output x = g.Placeholder({kUnknownDim});
  const Output y = g.Op("Fill", {g.Op("Shape", {x}), g.Op("L2Loss", {x})});
  CHECK(g.Steps(y, {{x, Floats({2})}}) == "Shape L2Loss Fill");
  CHECK(g.Steps(y, {{x, Floats({2})}}) == "L2Loss Fill");
  CHECK(Identical(g.Run(y, {{x, Floats({3})}}), Floats({3}, 7, 0)));
}

TEST_CASE("Sizes that depend on data grow and shrink within one frame") {
  TestGraph g;
  const Output limit = g.Placeholder({});
  const Output range = g.Op("Range", {g.Const(Floats({}, 0)), limit, g.Const(Floats({}))});
  const Output axis = g.Const(Tensor::Scalar(0));
  const Output both = g.Op("ConcatV2", {g.Op("Neg", {range}), range, range, axis});
  const Output sum = g.Op("Sum", {both, axis});
  for (const float n : {4, 4, 300, 2, 0, 300, 700, 5}) {
    CHECK(g.Run(sum, {{limit, Floats({}, n)}}).scalar<float>() == n * (n - 1) / 2);
  }
}

TEST_CASE("A small product gives the same bits while its use of threads is being chosen") {
  TestGraph g({.threads = 2});
  const Output x = g.Placeholder({1, 128});
  const Output y = g.Op("MatMul", {x, g.Const(Floats({128, 512}, -0.7, 0.1))});
  const TestGraph::Feeds feeds = {{x, Floats({1, 128}, 0.3, 0.01)}};
  const Tensor first = g.Run(y, feeds);
  int wrong = 0;
  for (int i = 0; i < 100; ++i) wrong += !Identical(g.Run(y, feeds), first);
  CHECK(wrong == 0);
}

TEST_CASE("An endless loop stops at its timeout, or when cancelled") {
  TestGraph g;
  const Output end = EndlessLoop(g);
  CHECK(ErrorOf([&] { g.Run(end, {}, {.timeout_ms = 5}); }).code() == Code::kDeadlineExceeded);
  std::atomic<bool> cancelled = false;
  std::thread canceller([&] { cancelled = true; });
  CHECK(ErrorOf([&] { g.Run(end, {}, {.cancelled = &cancelled}); }).code() == Code::kCancelled);
  canceller.join();
}

TEST_CASE("Closing lets running calls finish, and refuses later ones") {
  Linear g;
  g.Set(1);
  std::atomic<int> answers = 0;
  Code last = Code::kOk;
  std::thread caller([&] {
    while ((last = ErrorOf([&] { g.Answer(500); }).code()) == Code::kOk) ++answers;
  });
  while (answers < 3) std::this_thread::yield();
  g.session().Close();
  g.session().Close();
  caller.join();
  CHECK(last == Code::kCancelled);
}

}  // namespace tenon
