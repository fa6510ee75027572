#include <algorithm>
#include <catch2/catch.hpp>

#include "core/graph/import.h"
#include "google/protobuf/text_format.h"
#include "proto/graph.pb.h"
#include "tests/core/test_graph.h"

namespace tenon {
namespace {

using Catch::Contains;

constexpr char kInput[] = R"(
  node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } }
         attr { key: 'shape' value { shape {} } } })";

std::string Unary(const char* name, const char* op, const char* input) {
  return StrCat("node { name: '", name, "' op: '", op, "' input: '", input,
                "' attr { key: 'T' value { type: DT_FLOAT } } }");
}

void Import(Graph& graph, const std::string& text, const ImportOptions& options = {}) {
  proto::GraphDef def;
  REQUIRE(google::protobuf::TextFormat::ParseFromString(text, &def));
  ImportGraphDef(def, options, graph);
}

}  // namespace

TEST_CASE("Every op's spec parses, and no two share a name") {
  const std::vector<std::string_view> names = BuiltinOps().Names();
  CHECK(std::ranges::adjacent_find(names) == names.end());
  for (const std::string_view name : names) {
    const OpDef& def = BuiltinOps().Get(name);
    INFO(name);
    CHECK((def.spec.cpu != nullptr) != (def.Has(kEngineOp) || def.Has(kViewOfInput)));
  }
}

TEST_CASE("A failed import names the fault and leaves the graph as it was") {
  const auto [text, message] = GENERATE(table<std::string, std::string>({
      {Unary("y", "Neg", "absent"), "no node named 'absent'"},
      {Unary("y", "Neg", "x:1"), "output 1 of 'new/x'"},
      {Unary("y", "Neg", "z") + Unary("z", "Neg", "y"), "cycle"},
      {Unary("y", "Mul", "x"), "expected 2 inputs, but got 1"},
      {Unary("x", "Neg", "x"), "two nodes are named 'x'"},
      {Unary("a b", "Neg", "x"), "not a valid node name"},
      {"node { name: 'y' op: 'Neg' input: 'x' }", "attribute 'T' is missing"},
      {"node { name: 'y' op: 'Neg' input: 'x' attr { key: 'T' value { type: DT_INT32 } } }",
       "must be int32, but new/x:0 is float32"},
  }));
  Graph graph(BuiltinOps());
  Import(graph, kInput);
  ImportOptions options{.prefix = "new", .control_dependencies = {graph.node(0)}};
  const Error error = ErrorOf([&] { Import(graph, kInput + text, options); });
  CHECK(error.code() == Code::kInvalidArgument);
  CHECK_THAT(error.what(), Contains(message));
  CHECK(graph.num_nodes() == 1);
  CHECK(graph.node(0)->control_consumers.empty());
}

TEST_CASE("An empty placeholder shape is unknown only in old graphs") {
  Graph graph(BuiltinOps());
  Import(graph, kInput, {.prefix = "old"});
  Import(graph, StrCat(kInput, "versions { producer: 22 }"));
  CHECK_FALSE(graph.ShapeOf(graph.FindOutput("old/x")).has_rank());
  CHECK(graph.ShapeOf(graph.FindOutput("x:0")).is_scalar());
}

TEST_CASE("An op that we lack blocks only the runs that need it") {
  TestGraph g;
  Import(g.graph(), kInput + Unary("custom", "Mystery", "x") + Unary("after", "Neg", "custom:2") +
                        Unary("apart", "Neg", "x"));
  const auto find = [&](const char* name) { return g.graph().FindOutput(name); };
  const TestGraph::Feeds feeds = {{find("x"), Floats({})}};
  const Error error = ErrorOf([&] { g.Run(find("after"), feeds); });
  CHECK(error.code() == Code::kUnimplemented);
  CHECK_THAT(error.what(), Contains("'custom'") && Contains("Mystery"));
  CHECK(g.Run(find("apart"), feeds).scalar<float>() == -1);
  CHECK(g.Run(find("after"), {{find("custom:2"), Floats({}, 4)}}).scalar<float>() == -4);
  const Output after = find("after");
  CHECK(UnsupportedOps(g.graph(), {.fetches = {&after, 1}}) == std::vector<std::string>{"Mystery"});
}

TEST_CASE("A function that calls itself for ever fails, and takes nothing down") {
  TestGraph g;
  Import(g.graph(), StrCat(kInput, "node { name: 'y' op: 'F' input: 'x' }", R"(
    library { function {
      signature { name: 'F' input_arg { name: 'a' type: DT_FLOAT }
                  output_arg { name: 'b' type: DT_FLOAT } }
      node_def { name: 'again' op: 'F' input: 'a' }
      ret { key: 'b' value: 'again:b:0' } } })"));
  const TestGraph::Feeds feeds = {{g.graph().FindOutput("x"), Floats({})}};
  CHECK(ErrorOf([&] { g.Run(g.graph().FindOutput("y"), feeds); }).code() ==
        Code::kResourceExhausted);
}

// TensorFlow crashes on this graph, so it is no conformance case.
TEST_CASE("A function may call itself through a branch") {
  const auto node = [](const char* name, const char* op, const char* inputs, const char* attrs) {
    return StrCat("node_def { name: '", name, "' op: '", op, "' input: [", inputs, "]", attrs, "}");
  };
  const auto function = [](const char* name, const std::string& nodes, const char* result) {
    return StrCat("function { signature { name: '", name, "' input_arg { name: 'n' type: 1 }",
                  "output_arg { name: 'r' type: 1 } }", nodes, "ret { key: 'r' value: '", result,
                  "' } }");
  };
  const char* typed = "attr { key: 'T' value { type: 1 } }";
  const char* branches = R"(
    attr { key: 'Tcond' value { type: 1 } } attr { key: 'Tin' value { list { type: 1 } } }
    attr { key: 'Tout' value { list { type: 1 } } }
    attr { key: 'then_branch' value { func { name: 'More' } } }
    attr { key: 'else_branch' value { func { name: 'Zero' } } })";
  const std::string more =
      node("one", "Sign", "'n'", typed) + node("less", "Sub", "'n', 'one:y:0'", typed) +
      node("rest", "SumTo", "'less:z:0'", "") + node("sum", "AddV2", "'n', 'rest:r:0'", typed);
  TestGraph g;
  Import(g.graph(), StrCat(kInput, "node { name: 'y' op: 'SumTo' input: 'x' } library {",
                           function("SumTo", node("if", "If", "'n', 'n'", branches), "if:output:0"),
                           function("More", more, "sum:z:0"), function("Zero", "", "n"), "}"));
  for (const float n : {6, 0, 100, 3}) {
    const Tensor sum =
        g.Run(g.graph().FindOutput("y"), {{g.graph().FindOutput("x"), Floats({}, n)}});
    CHECK(sum.scalar<float>() == n * (n + 1) / 2);
  }
}

TEST_CASE("Partly known shapes pass through shape arithmetic") {
  TestGraph g;
  const Output x = g.Placeholder({kUnknownDim, 6, 4});
  const Output dims = g.Op("Unpack", {g.Op("Shape", {x})}, {{"num", 3}});
  const Output twice = g.Op("Mul", {{dims.node, 1}, g.Const(Tensor::Scalar(2))});
  const Output shape = g.Op("Pack", {dims, twice, g.Const(Tensor::Scalar(2))});
  CHECK(StrCat(g.graph().ShapeOf(g.Op("Reshape", {x, shape}))) == "[?,12,2]");
}

TEST_CASE("A chain far longer than the call stack is deep") {
  TestGraph g;
  const Output x = g.Placeholder({2});
  Output y = x;
  for (int i = 0; i < 50'001; ++i) y = g.Op("Neg", {y});
  CHECK(g.graph().ShapeOf(y) == Shape{2});
  for (int i = 0; i < 2; ++i) CHECK(Identical(g.Run(y, {{x, Floats({2})}}), Floats({2}, -1, -1)));
}

}  // namespace tenon
