// What libtensorflow cannot vouch for: the extensions, misuse, and changes under a live session.
// tests/drop_in compares the rest with it.
#include <atomic>
#include <span>
#include <thread>

#include "tenon/graph.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tests/c_api/support.h"

namespace tenon::testing {
namespace {

using Outputs = std::vector<TF_Output>;

struct Builder {
  TF_OperationDescription* Start(const char* op, const Outputs& inputs = {}) {
    const std::string name = op + std::to_string(TN_GraphNumOperations(graph.get()));
    TF_OperationDescription* description = TF_NewOperation(graph.get(), op, name.c_str());
    for (const TF_Output& input : inputs) TF_AddInput(description, input);
    return description;
  }
  TF_Output Finish(TF_OperationDescription* description) {
    TF_Operation* oper = TF_FinishOperation(description, status);
    status.RequireOk();
    return {oper, 0};
  }
  TF_Output Op(const char* op, const Outputs& inputs = {}) { return Finish(Start(op, inputs)); }
  TF_Output Typed(const char* op, const Outputs& inputs, const char* attr, TF_DataType type) {
    TF_OperationDescription* description = Start(op, inputs);
    TF_SetAttrType(description, attr, type);
    return Finish(description);
  }
  TF_Output Placeholder(TF_DataType type = TF_FLOAT) {
    return Typed("Placeholder", {}, "dtype", type);
  }
  TF_Output Const(const Floats& values) {
    TF_OperationDescription* description = Start("Const");
    TF_SetAttrType(description, "dtype", TF_FLOAT);
    TF_SetAttrTensor(description, "value", FloatTensor({std::ssize(values)}, values).get(), status);
    return Finish(description);
  }
  // For the ops that take a list of arguments and give `Tout`.
  static void Call(TF_OperationDescription* description, const Outputs& arguments,
                   const std::vector<TF_DataType>& results) {
    TF_AddInputList(description, arguments.data(), arguments.size());
    TF_SetAttrTypeList(description, "Tout", results.data(), results.size());
  }

  Owned<TF_Function> Function(const char* name, const Outputs& inputs, const Outputs& outputs) {
    Owned<TF_Function> function(TF_GraphToFunction(graph.get(), name, 0, -1, nullptr, inputs.size(),
                                                   inputs.data(), outputs.size(), outputs.data(),
                                                   nullptr, nullptr, nullptr, status));
    status.RequireOk();
    return function;
  }
  void Add(const Owned<TF_Function>& function) {
    TN_GraphAddFunction(graph.get(), function.get(), status);
    status.RequireOk();
  }

  Dims ShapeOf(TF_Output output) {
    const int rank = TF_GraphGetTensorNumDims(graph.get(), output, status);
    REQUIRE(rank >= 0);
    Dims dims(rank);
    TF_GraphGetTensorShape(graph.get(), output, dims.data(), rank, status);
    return dims;
  }
  Dims HeldShapeOf(TF_Output output) {
    const std::unique_ptr<TN_HandleData, void (*)(TN_HandleData*)> data(
        TN_GraphGetHandleData(graph.get(), output, status), TN_DeleteHandleData);
    REQUIRE(data->count == 1);
    CHECK(data->items[0].type == TF_FLOAT);
    const TN_Shape& shape = data->items[0].shape;
    return {shape.dims, shape.dims + shape.num_dims};
  }
  void SetHeldShape(TF_Output output, const Dims& dims) {
    const TN_HandleType held = {TF_FLOAT, {static_cast<int>(dims.size()), dims.data()}};
    TN_GraphSetHandleData(graph.get(), output, &held, 1, status);
    status.RequireOk();
  }

  std::string Export(decltype(TF_GraphToGraphDef)* write = TF_GraphToGraphDef) {
    const Owned<TF_Buffer> buffer(TF_NewBuffer());
    write(graph.get(), buffer.get(), status);
    status.RequireOk();
    return TextOf(buffer.get());
  }
  void Import(const std::string& bytes) {
    const TF_Buffer buffer = {bytes.data(), bytes.size(), nullptr};
    TF_GraphImportGraphDef(graph.get(), &buffer, nullptr, status);
    status.RequireOk();
  }
  TF_Output Namesake(TF_Output output) const {
    return {TF_GraphOperationByName(graph.get(), TF_OperationName(output.oper)), output.index};
  }

  Floats Run(TF_Output output) {
    TF_Tensor* result = nullptr;
    TF_SessionRun(session.get(), nullptr, nullptr, nullptr, 0, &output, &result, 1, nullptr, 0,
                  nullptr, status);
    status.RequireOk();
    return TakeFloats(result);
  }

  Status status;
  Owned<TF_Graph> graph{TF_NewGraph()};
  Owned<TF_Session> session{TF_NewSession(graph.get(), nullptr, status)};
};

void SetFunction(TF_OperationDescription* description, const char* attr, const std::string& name) {
  TF_SetAttrFuncName(description, attr, name.data(), name.size());
}

Owned<TF_Function> Passing(const char* name, TF_DataType type) {
  Builder b;
  const TF_Output x = b.Placeholder(type);
  return b.Function(name, {x}, {b.Op("Identity", {x})});
}

TEST_CASE_METHOD(Builder, "a session follows changes to operations that it has run") {
  const TF_Output a = Const({1, 2});
  const TF_Output sum = Op("Add", {a, a});
  const TF_Output square = Op("Square", {sum});
  CHECK(Run(square) == Floats{4, 16});
  TF_UpdateEdge(graph.get(), Const({2, 3}), {sum.oper, 1}, status);
  CHECK(Run(square) == Floats{9, 25});
  Finish(TN_NewRewrite(sum.oper, "Mul"));
  CHECK(Run(square) == Floats{4, 36});

  TF_Tensor* value = nullptr;
  CHECK(TF_TryEvaluateConstant(graph.get(), square, &value, status) == 1);
  CHECK(TakeFloats(value) == Floats{4, 36});
}

TEST_CASE_METHOD(Builder, "a call can be pointed at a function that returns more") {
  Builder body;
  const TF_Output x = body.Placeholder();
  const TF_Output square = body.Op("Square", {x});
  const TF_Output result = body.Op("Neg", {square});
  Add(body.Function("plain", {x}, {result}));
  Add(body.Function("telling", {x}, {result, square}));
  TF_OperationDescription* description = Start("PartitionedCall");
  Call(description, {Const({3})}, {TF_FLOAT});
  SetFunction(description, "f", "plain");
  const TF_Output call = Finish(description);
  CHECK(Run(call) == Floats{-9});

  const auto rewrite = [&](const std::vector<TF_DataType>& types) {
    TF_OperationDescription* change = TN_NewRewrite(call.oper, "StatefulPartitionedCall");
    SetFunction(change, "f", "telling");
    TF_SetAttrTypeList(change, "Tout", types.data(), types.size());
    return TF_FinishOperation(change, status);
  };
  const std::string before = Export();
  CHECK(rewrite({TF_INT32, TF_FLOAT}) == nullptr);
  status.CheckFails(TF_INVALID_ARGUMENT, {"output 0", "float32", "int32"});
  CHECK(Export() == before);
  CHECK(rewrite({TF_FLOAT, TF_FLOAT}) == call.oper);
  CHECK(ShapeOf({call.oper, 1}) == Dims{1});
  CHECK(Run({call.oper, 1}) == Floats{9});
}

TEST_CASE_METHOD(Builder, "a change that fails leaves the graph as it was") {
  const TF_Output a = Const({1, 2});
  const TF_Output wide = Const({1, 2, 3});
  const TF_Output first = Op("Neg", {a});
  const TF_Output last = Op("Neg", {first});
  TF_OperationDescription* description = Start("AddN");
  TF_AddInputList(description, &a, 1);
  const TF_Output sum = Finish(description);
  Builder other;
  const TF_Output foreign = other.Const({1, 2});
  const std::string before = Export();

  TF_UpdateEdge(graph.get(), last, {first.oper, 0}, status);
  status.CheckFails(TF_INVALID_ARGUMENT, {"cycle"});
  TF_AddOperationControlInput(graph.get(), first.oper, last.oper);
  TF_UpdateEdge(graph.get(), a, {first.oper, 1}, status);
  status.CheckFails(TF_OUT_OF_RANGE);
  TF_UpdateEdge(graph.get(), foreign, {first.oper, 0}, status);
  status.CheckFails(TF_INVALID_ARGUMENT, {"another graph"});
  TF_ClearAttr(graph.get(), a.oper, "value", status);
  status.CheckFails(TF_INVALID_ARGUMENT, {"'value' is missing"});

  description = TN_NewRewrite(sum.oper, nullptr);
  TF_AddInput(description, wide);
  TF_AddControlInput(description, last.oper);
  CHECK(TF_FinishOperation(description, status) == nullptr);
  status.CheckFails(TF_INVALID_ARGUMENT, {"AddN"});
  CHECK(TF_FinishOperation(Start("Add", {a, wide}), status) == nullptr);
  CHECK(TF_FinishOperation(Start("Neg", {foreign}), status) == nullptr);
  status.CheckFails(TF_INVALID_ARGUMENT, {"another graph"});

  TF_Output start = a;
  TF_WhileParams loop = TF_NewWhile(graph.get(), &start, 1, status);
  loop.cond_output = loop.cond_inputs[0];
  loop.body_outputs[0] = loop.body_inputs[0];
  loop.name = "loop";
  TF_Output end;
  TF_FinishWhile(&loop, status, &end);
  status.CheckFails(TF_INVALID_ARGUMENT, {"loop 'loop'", "bool"});

  CHECK(Export() == before);
  CHECK(TF_OperationOutputNumConsumers(wide) == 0);
  CHECK(TF_OperationOutputNumConsumers(a) == 2);
  CHECK(Run(sum) == Floats{1, 2});
}

TEST_CASE_METHOD(Builder, "a loop whose body returns a constant ends") {
  TF_Output start = Const({0});
  TF_WhileParams loop = TF_NewWhile(graph.get(), &start, 1, status);
  const auto inside = [](TF_Graph* part, auto build) {
    Builder b;
    b.graph.reset(part);
    const TF_Output output = build(b);
    CHECK(b.graph.release() == part);
    return output;
  };
  loop.cond_output = inside(loop.cond_graph, [&](Builder& b) {
    return b.Op("Squeeze", {b.Op("Less", {loop.cond_inputs[0], b.Const({1})})});
  });
  loop.body_outputs[0] = inside(loop.body_graph, [](Builder& b) { return b.Const({5}); });
  loop.name = "loop";
  TF_Output end;
  TF_FinishWhile(&loop, status, &end);
  status.RequireOk();
  CHECK(Run(end) == Floats{5});
}

TEST_CASE_METHOD(Builder, "a graph grows while other threads run it") {
  const TF_Output one = Const({1});
  const TF_Output negated = Op("Neg", {one});
  std::atomic<bool> is_done = false;
  std::atomic<int> failures = 0;
  std::thread runner([&] {
    const Status own;
    do {
      TF_Tensor* result = nullptr;
      TF_SessionRun(session.get(), nullptr, nullptr, nullptr, 0, &negated, &result, 1, nullptr, 0,
                    nullptr, own);
      if (result == nullptr || *static_cast<float*>(TF_TensorData(result)) != -1) ++failures;
      TF_DeleteTensor(result);
    } while (!is_done);
  });
  TF_Output total = one;
  Floats totals;
  for (int i = 1; i <= 200; ++i) {
    total = Op("Add", {total, one});
    if (i % 100 == 0) totals.push_back(Run(total)[0]);
  }
  is_done = true;
  runner.join();
  CHECK(failures == 0);
  CHECK(totals == Floats{101, 201});
}

TEST_CASE_METHOD(Builder, "handle data passes through calls, branches and loops") {
  const TF_DataType type = GENERATE(TF_RESOURCE, TF_VARIANT);
  Add(Passing("pass", type));
  const TF_Output handle = Placeholder(type);
  SetHeldShape(handle, {2, -1});

  TF_OperationDescription* description = Start("StatelessIf", {Placeholder(TF_BOOL)});
  Call(description, {Op("pass", {handle})}, {type});
  SetFunction(description, "then_branch", "pass");
  SetFunction(description, "else_branch", "pass");
  const TF_Output branch = Finish(description);
  description = Start("StatelessCase", {Placeholder(TF_INT32)});
  Call(description, {branch}, {type});
  const char* branches[] = {"pass", "pass"};
  TN_SetAttrFuncNameList(description, "branches", branches, 2);
  const TF_Output chosen = Finish(description);
  description = Start("While");
  TF_AddInputList(description, &chosen, 1);
  SetFunction(description, "cond", "never_called");
  SetFunction(description, "body", "pass");
  const TF_Output loop = Finish(description);
  CHECK(HeldShapeOf(loop) == Dims{2, -1});

  Builder imported;
  imported.Import(Export());
  CHECK(imported.HeldShapeOf(imported.Namesake(loop)) == Dims{2, -1});
}

TEST_CASE_METHOD(Builder, "a function keeps its callees, shapes and handle data") {
  {
    Builder outer;
    outer.Add(Passing("pass", TF_FLOAT));
    const TF_Output variable = outer.Placeholder(TF_RESOURCE);
    const TF_Output x = outer.Placeholder();
    outer.SetHeldShape(variable, {4});
    TF_GraphSetTensorShape(outer.graph.get(), x, Dims{3, 1}.data(), 2, status);
    const TF_Output read = outer.Typed("ReadVariableOp", {variable}, "dtype", TF_FLOAT);
    const TF_Output passed = outer.Op("pass", {x});
    CHECK(TN_OperationIsStateful(read.oper));
    CHECK_FALSE(TN_OperationIsStateful(passed.oper));
    Add(outer.Function("outer", {variable, x}, {outer.Op("Add", {read, passed})}));
  }
  const TF_Output call = Op("outer", {Placeholder(TF_RESOURCE), Const({1})});
  CHECK(TN_OperationIsStateful(call.oper));
  CHECK(ShapeOf(call) == Dims{4});

  Builder imported;
  imported.Import(Export(GENERATE(&TF_GraphToGraphDef, &TN_GraphToGraphDefWithShapes)));
  const Owned<TN_Strings> names(TN_GraphFunctionNames(imported.graph.get()));
  REQUIRE(TN_StringsCount(names.get()) == 2);
  CHECK(TN_GraphFindFunction(imported.graph.get(), "absent", status) == nullptr);
  status.CheckFails(TF_NOT_FOUND, {"absent"});
  const Owned<TF_Function> function(TN_GraphFindFunction(imported.graph.get(), "outer", status));
  imported.graph.reset();
  CHECK(TN_FunctionIsStateful(function.get()));
  TF_DataType types[2];
  CHECK(TN_FunctionInputTypes(function.get(), types, 2) == 2);
  CHECK(types[0] == TF_RESOURCE);
  CHECK(TN_FunctionOutputTypes(function.get(), nullptr, 0) == 1);

  Builder opened;
  TF_Output inputs[2];
  TF_Output output;
  TN_FunctionToGraph(function.get(), opened.graph.get(), inputs, &output, status);
  status.RequireOk();
  CHECK(TF_GraphNumFunctions(opened.graph.get()) == 1);
  CHECK(opened.HeldShapeOf(inputs[0]) == Dims{4});
  CHECK(opened.ShapeOf(output) == Dims{3, 4});
}

TEST_CASE_METHOD(Builder, "an export can record static shapes") {
  const TF_Output x = Placeholder();
  TF_GraphSetTensorShape(graph.get(), x, Dims{-1, 7}.data(), 2, status);
  const TF_Output shape = Op("Shape", {x});
  Builder imported;
  imported.Import(Export(TN_GraphToGraphDefWithShapes));
  Dims dims(2);
  CHECK(TN_GraphGetValueAsShape(imported.graph.get(), imported.Namesake(shape), dims.data(), 2,
                                status) == 2);
  CHECK(dims == Dims{-1, 7});
  CHECK(TN_GraphGetValueAsShape(graph.get(), x, dims.data(), 2, status) == -1);
  status.CheckFails(TF_INVALID_ARGUMENT, {"float32"});
}

TEST_CASE_METHOD(Builder, "a constant that repeats one value stays small") {
  const TF_Output filled = Const(Floats(100'000, 2));
  const std::string bytes = Export();
  CHECK(bytes.size() < 200);
  Builder imported;
  imported.Import(bytes);
  CHECK(imported.ShapeOf(imported.Namesake(filled)) == Dims{100'000});
  CHECK(imported.Run(imported.Namesake(filled)) == Floats(100'000, 2));
}

TEST_CASE("the op table describes every op without a message") {
  const Owned<TN_Strings> names(TN_OpNames());
  REQUIRE(TN_StringsCount(names.get()) > 600);
  for (int i = 0; i < TN_StringsCount(names.get()); ++i) {
    const TN_OpInfo* op = TN_FindOp(TN_StringsAt(names.get(), i));
    REQUIRE(op != nullptr);
    for (const TN_OpAttr& attr : std::span(op->attrs, op->num_attrs)) {
      if (!attr.is_list) CHECK(attr.default_value.count == (attr.has_default ? 1 : 0));
    }
  }
  CHECK(TN_FindOp("Absent") == nullptr);
  const TN_OpInfo& concat = *TN_FindOp("ConcatV2");
  CHECK(concat.inputs[0].number_attr == std::string("N"));
  CHECK(concat.attrs[0].minimum == 2);
  CHECK(concat.attrs[2].default_value.ints[0] == TF_INT32);
  CHECK(concat.attrs[2].allowed.count == 2);
  CHECK(TN_FindOp("Placeholder")->attrs[1].default_value.shapes[0].num_dims == -1);
  CHECK(TN_FindOp("RandomUniform")->is_stateful);
}

TEST_CASE_METHOD(Builder, "NULL and bad counts give a status or a harmless value") {
  const auto refused = [&](const Strings& words, auto describe) {
    TF_OperationDescription* description = Start("NoOp");
    describe(description);
    CHECK(TF_FinishOperation(description, status) == nullptr);
    status.CheckFails(TF_INVALID_ARGUMENT, words);
  };
  refused({"NULL"}, [](auto* d) { TF_SetAttrInt(d, nullptr, 1); });
  refused({"'_a'", "NULL"}, [](auto* d) { TF_SetAttrIntList(d, "_a", nullptr, 2); });
  refused({"-3"}, [](auto* d) { TF_AddInputList(d, nullptr, -3); });
  refused({"-2"}, [](auto* d) { TF_SetAttrShape(d, "_a", Dims{-2}.data(), 1); });
  refused({"null"}, [](auto* d) { TF_AddControlInput(d, nullptr); });
  refused({"null"}, [](auto* d) { TF_AddInput(d, {nullptr, 0}); });
  refused({"NULL"}, [](auto* d) { TF_SetAttrTensor(d, "_a", nullptr, nullptr); });
  CHECK(TF_FinishOperation(TF_NewOperation(nullptr, "NoOp", "a"), status) == nullptr);
  CHECK(TF_FinishOperation(nullptr, status) == nullptr);
  TN_AbortOperation(Start("NoOp"));
  CHECK(TN_GraphNumOperations(graph.get()) == 0);

  CHECK(TF_OperationName(nullptr) == std::string());
  CHECK(TF_OperationNumOutputs(nullptr) + TF_OperationGetNumAttrs(nullptr) == 0);
  CHECK(TF_GraphOperationByName(nullptr, "a") == nullptr);
  CHECK(TF_GraphNumFunctions(nullptr) == 0);
  CHECK(TF_GraphDebugString(nullptr, nullptr) == nullptr);
  const TF_WhileParams failed = TF_NewWhile(graph.get(), nullptr, 1, status);
  TF_AbortWhile(&failed);
  TF_FinishWhile(&failed, status, nullptr);
  status.CheckFails(TF_INVALID_ARGUMENT, {"TF_NewWhile"});

  TF_OperationDescription* description = Start("NoOp");
  session.reset();
  graph.reset();
  TF_FinishOperation(description, status);
  status.RequireOk();
}

TEST_CASE_METHOD(Builder, "importing without serialisation takes the same bytes") {
  const Owned<TF_ImportGraphDefResults> results(TF_GraphImportGraphDefWithResultsNoSerialization(
      graph.get(), FrozenGraphDef().get(), nullptr, status));
  status.RequireOk();
  CHECK(Export() == [] {
    Builder plain;
    plain.Import(TextOf(FrozenGraphDef().get()));
    return plain.Export();
  }());
}

}  // namespace
}  // namespace tenon::testing
