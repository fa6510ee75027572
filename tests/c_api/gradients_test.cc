// What the C API promises of gradients in graphs. tests/conformance checks the rules' values.
#include "tests/c_api/gradient_support.h"

namespace tenon::testing::gradients {
namespace {

TF_Output Dense(Nodes& g, TF_Output y, TF_Output x, TF_Output* weight = nullptr) {
  TF_Output gradient = {};
  TF_AddGradients(g.graph, &y, 1, &x, 1, weight, g.status, &gradient);
  return gradient;
}

TN_GraphGradient Any(Nodes& g, TF_Output y, TF_Output x, const Outputs& stops = {}) {
  TN_GraphGradient gradient = {};
  TN_AddGradients(g.graph, nullptr, &y, nullptr, 1, &x, 1, stops.data(), stops.size(), &gradient,
                  g.status);
  return gradient;
}

std::string NameOf(TF_Output output) { return TF_OperationName(output.oper); }

// Registers a gradient for as long as it lives.
struct Registered {
  using Body = std::function<void(TN_GradientRequest*, TF_Status*)>;

  Registered(const char* name, Body body) : name(name) {
    TN_RegisterGradient(
        name,
        [](void* data, TN_GradientRequest* request, TF_Status* status) {
          (*static_cast<Body*>(data))(request, status);
        },
        new Body(std::move(body)), [](void* data) { delete static_cast<Body*>(data); }, nullptr);
  }
  ~Registered() { TN_UnregisterGradient(name); }

  const char* name;
};

TEST_CASE("TF_AddGradients weighs, sums and names as libtensorflow does") {
  Nodes g;
  TF_Output x = g.Const({1, 3});
  TF_Output y = g.Op("AddV2", {g.Op("Square", {x}), x});
  const TF_Output first = Dense(g, y, x);
  CHECK(g.Run(first) == Floats{3, 7});
  CHECK_THAT(NameOf(first), Catch::StartsWith("gradients/"));

  TF_Output weight = g.Const({10, -1});
  const TF_Output weighed = Dense(g, y, x, &weight);
  CHECK(g.Run(weighed) == Floats{30, -7});
  CHECK_THAT(NameOf(weighed), Catch::StartsWith("gradients_1/"));
  CHECK_THAT(NameOf(Dense(g, x, x, &weight)), Catch::StartsWith("gradients_2/"));
  CHECK(g.Run(Dense(g, first, x)) == Floats{2, 2});

  TF_Output result = {};
  TF_AddGradientsWithPrefix(g.graph, "mine", &y, 1, &x, 1, nullptr, g.status, &result);
  CHECK_THAT(NameOf(result), Catch::StartsWith("mine/"));
  TF_AddGradientsWithPrefix(g.graph, "mine", &y, 1, &x, 1, nullptr, g.status, &result);
  g.status.CheckFails(TF_INVALID_ARGUMENT, {"mine"});
}

TEST_CASE("A gradient that is refused leaves the graph as it was") {
  Nodes g;
  const TF_Output x = g.Const({1, 3});
  // The call is differentiated, and so changed, before the walk meets the op without a rule.
  const TF_Output y = g.Call(SquareTimes(), {Undifferentiated(g, x), x});
  const TF_Output unrelated = g.Const({1});
  TF_Output long_weight = g.Const({1, 2, 3});
  TF_Output integer_weight = g.Const(IntTensor({2}, {1, 2}));
  Nodes other;
  const std::string before = g.Serialized();

  Dense(g, y, x);
  g.status.CheckFails(TF_NOT_FOUND, {"gradient", "IgammaGradA"});
  Dense(g, y, unrelated);
  g.status.CheckFails(TF_INVALID_ARGUMENT, {"unreachable"});
  Dense(g, y, x, &long_weight);
  g.status.CheckFails(TF_INVALID_ARGUMENT, {"[3]"});
  Dense(g, y, x, &integer_weight);
  g.status.CheckFails(TF_INVALID_ARGUMENT, {"int32"});
  Dense(g, y, other.Const({1}));
  g.status.CheckFails(TF_INVALID_ARGUMENT, {"another graph"});
  Dense(g, {y.oper, 5}, x);
  g.status.CheckFails(TF_OUT_OF_RANGE);
  CHECK(g.Serialized() == before);
}

TEST_CASE("Only the ops between the xs and the ys need rules") {
  Nodes g;
  const TF_Output x = g.Const({2});
  const TF_Output opaque = Undifferentiated(g, x);
  const TF_Output y = g.Op("Mul", {opaque, x});
  CHECK(g.Run(Dense(g, y, opaque)) == Floats{2});
  CHECK(g.Run(Any(g, y, x, {opaque}).values) == g.Run(opaque));
  CHECK(Any(g, g.Op("StopGradient", {y}), x).values.oper == nullptr);
  g.status.RequireOk();
  CHECK(TN_OpGradientKind("IgammaGradA") == TN_GRADIENT_MISSING);
  CHECK(TN_OpGradientKind("StopGradient") == TN_GRADIENT_STOPS);
  CHECK(TN_OpGradientKind("While") == TN_GRADIENT_RULE);
}

TEST_CASE("The gradient of a gather is dense only from TF_AddGradients") {
  Nodes g;
  const TF_Output x = g.Const({1, 2, 3});
  const TF_Output y = g.Op("Square", {g.Gather(x, {2, 0, 2})});
  const TN_GraphGradient sparse = Any(g, y, x);
  CHECK(sparse.indices.oper != nullptr);
  CHECK(g.Run(sparse.values) == Floats{6, 2, 6});
  CHECK(g.Run(Dense(g, y, x)) == Floats{2, 0, 12});
}

TEST_CASE("A call is rewritten in place, and its gradient functions are built once") {
  Nodes g;
  const Owned<TF_Function> function = SquareTimes();
  const TF_Output x = g.Const({3});
  const TF_Output y = g.Const({5});
  const TF_Output call = g.Call(function, {x, y});
  const TF_Output again = g.Call(function, {x, y});
  CHECK(g.Run(Dense(g, call, y)) == Floats{9});
  CHECK(TF_OperationNumOutputs(call.oper) == 2);
  CHECK(g.Run(call) == Floats{45});
  CHECK(TF_GraphNumFunctions(g.graph) == 3);
  for (const char* word : {"__forward_scale_", "__inference___backward_scale_",
                           "forward_function_name", "backward_function_name"}) {
    CHECK_THAT(g.Serialized(), Catch::Contains(word));
  }
  CHECK(g.Run(Dense(g, again, y)) == Floats{9});
  CHECK(TF_GraphNumFunctions(g.graph) == 3);
}

TEST_CASE("A version 1 loop refuses gradients, also of what only its body reads") {
  Nodes g;
  Outputs inputs = {g.Const(FloatTensor({}, {1})), g.Const(FloatTensor({}, {2}))};
  TF_WhileParams loop = TF_NewWhile(g.graph, inputs.data(), 2, g.status);
  Nodes condition(loop.cond_graph, "c");
  loop.cond_output =
      condition.Op("Less", {loop.cond_inputs[0], condition.Const(FloatTensor({}, {5}))});
  loop.body_outputs[0] =
      Nodes(loop.body_graph, "b").Op("Mul", {loop.body_inputs, loop.body_inputs + 2});
  loop.body_outputs[1] = loop.body_inputs[1];
  loop.name = "loop";
  Outputs outputs(2);
  TF_FinishWhile(&loop, g.status, outputs.data());
  g.status.RequireOk();
  for (const TF_Output input : inputs) {
    Dense(g, outputs[0], input);
    g.status.CheckFails(TF_UNIMPLEMENTED, {"version 1 while loop"});
  }
}

TEST_CASE("A custom gradient builds in the graph, or in a backward function") {
  Nodes body;
  const TF_Output argument = body.Placeholder();
  const TF_Output square = body.Op("Square", {argument});
  const TF_Output result = body.WithGradient(argument, "Times");
  const Owned<TF_Function> inner = body.Function("inner", {argument}, {result});
  Nodes outer_body;
  const TF_Output outer_argument = outer_body.Placeholder();
  const Owned<TF_Function> outer =
      outer_body.Function("outer", {outer_argument}, {outer_body.Call(inner, {outer_argument})});

  Nodes g;
  const TF_Output x = g.Const({3});
  const TF_Output direct = g.WithGradient(x, "Times");
  const TF_Output called = g.Call(outer, {x});
  Dense(g, called, x);
  g.status.CheckFails(TF_NOT_FOUND, {"Times"});

  const Owned<TF_Function> scale = SquareTimes();
  const Registered times("Times", [&](TN_GradientRequest* request, TF_Status* status) {
    CHECK(request->needed[0]);
    const Outputs inputs = {
        request->in_function
            ? TN_GradientImportByName(request, (NameOf(square) + ":0").c_str(), status)
            : TN_GradientImport(request, TF_OperationInput({request->oper, 0}), status),
        TN_GradientDenseOutput(request, 0, status)};
    const TF_Output product = {TN_GradientCall(request, scale.get(), inputs.data(), 2, status), 0};
    request->input_gradients[0].values = Nodes(request->graph, "custom/").Op("Neg", {product});
  });
  CHECK(g.Run(Dense(g, direct, x)) == Floats{-9});
  const TF_Output first = Dense(g, called, x);
  CHECK(g.Run(first) == Floats{-81});
  CHECK(g.Run(Dense(g, first, x)) == Floats{-108});
  CHECK(g.Run(Dense(g, g.Op("AddV2", {called, first}), x)) == Floats{-189});
}

TEST_CASE("A custom gradient may fail, or name another op's rule") {
  Nodes g;
  const TF_Output x = g.Const({3});
  const Registered failing("Failing", [](TN_GradientRequest*, TF_Status* status) {
    TF_SetStatus(status, TF_DATA_LOSS, "mine");
  });
  Dense(g, g.WithGradient(x, "Failing"), x);
  g.status.CheckFails(TF_DATA_LOSS, {"mine"});

  const TF_Output integer = g.Const(IntTensor({1}, {1}));
  const Registered mistyped("Mistyped", [&](TN_GradientRequest* request, TF_Status*) {
    request->input_gradients[0].values = integer;
  });
  Dense(g, g.WithGradient(x, "Mistyped"), x);
  g.status.CheckFails(TF_INVALID_ARGUMENT, {"int32"});

  CHECK(g.Run(Dense(g, g.WithGradient(x, "Square"), x)) == Floats{6});
  Dense(g, g.WithGradient(x, "Mul"), x);
  g.status.CheckFails(TF_INVALID_ARGUMENT, {"does not fit"});
}

}  // namespace
}  // namespace tenon::testing::gradients
