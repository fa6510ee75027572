// Importing and inspecting graphs.

#include <array>

#include "tests/c_api/support.h"

namespace tenon::testing {
namespace {

Strings NamesIn(TF_Graph* graph) {
  Strings names;
  size_t position = 0;
  while (TF_Operation* oper = TF_GraphNextOperation(graph, &position))
    names.emplace_back(TF_OperationName(oper));
  std::ranges::sort(names);
  return names;
}

TEST_CASE_METHOD(FrozenGraph, "Operations and their edges") {
  CHECK(NamesIn(graph.get()) == Strings{"first", "product", "w", "x", "y"});
  CHECK(TF_GraphOperationByName(graph.get(), "missing") == nullptr);
  TF_Operation* y = Op("y");
  CHECK(std::string(TF_OperationOpType(y)) == "AddN");
  CHECK(std::string(TF_OperationDevice(Op("product"))) == "/device:CPU:0");
  CHECK(TF_OperationNumInputs(y) == 3);
  CHECK(TF_OperationInputListLength(y, "inputs", status) == 3);
  CHECK(TF_OperationOutputListLength(y, "sum", status) == 1);
  CHECK(TF_OperationInputListLength(y, "sum", status) == -1);
  status.CheckFails(TF_INVALID_ARGUMENT, {"sum"});
  CHECK(TF_OperationInputType({y, 2}) == TF_FLOAT);
  CHECK(TF_OperationInput({y, 2}).oper == Op("x"));

  std::array<TF_Output, 3> inputs = {};
  TF_OperationAllInputs(y, inputs.data(), 2);
  CHECK(inputs[1].oper == Op("product"));
  CHECK(inputs[2].oper == nullptr);

  std::array<TF_Input, 2> consumers = {};
  CHECK(TF_OperationOutputNumConsumers({Op("product"), 0}) == 2);
  CHECK(TF_OperationOutputConsumers({Op("product"), 0}, consumers.data(), 1) == 2);
  CHECK(consumers[0].oper == y);
  CHECK(consumers[1].oper == nullptr);

  TF_Operation* other = nullptr;
  CHECK(TF_OperationGetControlInputs(y, &other, 1) == 1);
  CHECK(other == Op("first"));
  CHECK(TF_OperationGetControlOutputs(Op("first"), &other, 1) == 1);
  CHECK(other == y);
}

TEST_CASE_METHOD(FrozenGraph, "An index out of range is harmless") {
  const int index = GENERATE(-1, 3);
  CHECK(TF_OperationInputType({Op("y"), index}) == 0);
  CHECK(TF_OperationOutputType({Op("y"), index}) == 0);
  CHECK(TF_OperationInput({Op("y"), index}).oper == nullptr);
  CHECK(TF_OperationOutputNumConsumers({Op("x"), index}) == 0);
  CHECK(TF_GraphGetTensorNumDims(graph.get(), {Op("y"), index}, status) == -1);
  status.CheckFails(TF_OUT_OF_RANGE);
}

TEST_CASE_METHOD(FrozenGraph, "Static shapes are inferred through an imported graph") {
  const TF_Output y = {Op("y"), 0};
  REQUIRE(TF_GraphGetTensorNumDims(graph.get(), y, status) == 2);
  Dims dims(2);
  TF_GraphGetTensorShape(graph.get(), y, dims.data(), 2, status);
  CHECK(dims == Dims{-1, 2});
  TF_GraphGetTensorShape(graph.get(), y, dims.data(), 1, status);
  status.CheckFails(TF_INVALID_ARGUMENT, {"[?,2]"});
}

TEST_CASE_METHOD(FrozenGraph, "Attribute metadata") {
  const auto metadata = [&](const char* node, const char* name) {
    const TF_AttrMetadata found = TF_OperationGetAttrMetadata(Op(node), name, status);
    return Dims{found.is_list, found.list_size, found.type, found.total_size};
  };
  CHECK(metadata("y", "N") == Dims{0, -1, TF_ATTR_INT, -1});
  CHECK(metadata("y", "_string") == Dims{0, -1, TF_ATTR_STRING, 3});
  CHECK(metadata("y", "_strings") == Dims{1, 3, TF_ATTR_STRING, 8});
  CHECK(metadata("y", "_shapes") == Dims{1, 3, TF_ATTR_SHAPE, 2});
  CHECK(metadata("x", "shape") == Dims{0, -1, TF_ATTR_SHAPE, 2});
  CHECK(metadata("w", "value") == Dims{0, -1, TF_ATTR_TENSOR, -1});
  metadata("w", "missing");
  status.CheckFails(TF_INVALID_ARGUMENT, {"'w'", "'missing'"});

  REQUIRE(TF_OperationGetNumAttrs(Op("x")) == 2);
  std::string name(TF_OperationGetAttrNameLength(Op("x"), 1), ' ');
  TF_OperationGetAttrName(Op("x"), 1, name.data(), status);
  CHECK(name == "shape");
  TF_OperationGetAttrName(Op("x"), 2, name.data(), status);
  status.CheckFails(TF_OUT_OF_RANGE);
}

TEST_CASE_METHOD(FrozenGraph, "Attribute getters check the kind, and stay inside their arrays") {
  TF_Operation* y = Op("y");
  Dims ints(3);
  TF_OperationGetAttrIntList(y, "_ints", ints.data(), 2, status);
  CHECK(ints == Dims{1, -2, 0});
  TF_OperationGetAttrInt(y, "_float", ints.data(), status);
  status.CheckFails(TF_INVALID_ARGUMENT, {"_float", "int"});

  std::string text = "....";
  TF_OperationGetAttrString(y, "_string", text.data(), 2, status);
  CHECK(text == std::string("a\0..", 4));

  std::array<void*, 3> starts = {};
  std::array<size_t, 3> lengths = {};
  text.resize(8);
  TF_OperationGetAttrStringList(y, "_strings", starts.data(), lengths.data(), 3, text.data(), 8,
                                status);
  CHECK(text == "onethree");
  CHECK(starts[2] == &text[3]);
  TF_OperationGetAttrStringList(y, "_strings", starts.data(), lengths.data(), 3, text.data(), 7,
                                status);
  status.CheckFails(TF_INVALID_ARGUMENT, {"storage"});

  std::array<int64_t*, 3> dims = {};
  std::array<int, 3> ranks = {};
  TF_OperationGetAttrShapeList(y, "_shapes", dims.data(), ranks.data(), 3, ints.data(), 2, status);
  CHECK(ranks == std::array{2, -1, 0});
  CHECK(ints == Dims{2, -1, 0});
}

TEST_CASE_METHOD(FrozenGraph, "A tensor attribute is a copy") {
  for (int i = 0; i < 2; ++i) {
    TF_Tensor* value = nullptr;
    TF_OperationGetAttrTensor(Op("w"), "value", &value, status);
    status.RequireOk();
    *static_cast<float*>(TF_TensorData(value)) += 10;
    CHECK(TakeFloats(value) == Floats{11, 2, 3, 4});
  }
}

TEST_CASE_METHOD(FrozenGraph, "Messages are written to empty buffers") {
  const auto written = [&](auto write) {
    const Owned<TF_Buffer> buffer(TF_NewBuffer());
    write(buffer.get());
    status.RequireOk();
    write(buffer.get());
    status.CheckFails(TF_INVALID_ARGUMENT, {"must be empty"});
    return TextOf(buffer.get());
  };
  CHECK(written([&](TF_Buffer* out) {
          TF_OperationGetAttrValueProto(Op("y"), "N", out, status);
        }) == "\x18\x03");
  CHECK(written([&](TF_Buffer* out) {
          TF_OperationToNodeDef(Op("first"), out, status);
        }).starts_with("\n\5first\x12\4NoOp"));
  CHECK(written([&](TF_Buffer* out) {
          TF_OperationGetAttrTensorShapeProto(Op("x"), "shape", out, status);
        }).ends_with("\x12\2\x08\2"));
  CHECK(written([&](TF_Buffer* out) {
          TF_GraphVersions(graph.get(), out, status);
        }).starts_with("\x08"));
  const std::string op_def =
      written([&](TF_Buffer* out) { TF_GraphGetOpDef(graph.get(), "MatMul", out, status); });
  CHECK(op_def.starts_with("\n\6MatMul"));
  CHECK(TextOf(Owned<TF_Buffer>(TF_GetAllOpList()).get()).find(op_def) != std::string::npos);

  TF_GraphGetOpDef(graph.get(), "NoSuchOp", Owned<TF_Buffer>(TF_NewBuffer()).get(), status);
  status.CheckFails(TF_NOT_FOUND, {"NoSuchOp"});
}

TEST_CASE_METHOD(FrozenGraph, "Import with mappings and results") {
  const Owned<TF_ImportGraphDefOptions> owner(TF_NewImportGraphDefOptions());
  TF_ImportGraphDefOptions* options = owner.get();
  TF_ImportGraphDefOptionsSetPrefix(options, "again");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, {Op("y"), 0});
  TF_ImportGraphDefOptionsAddInputMapping(options, "absent", 2, {Op("y"), 0});
  TF_ImportGraphDefOptionsRemapControlDependency(options, "first", Op("w"));
  TF_ImportGraphDefOptionsAddControlDependency(options, Op("first"));
  TF_ImportGraphDefOptionsAddReturnOutput(options, "product", 0);
  TF_ImportGraphDefOptionsAddReturnOperation(options, "y");
  const Owned<TF_ImportGraphDefResults> results(
      TF_GraphImportGraphDefWithResults(graph.get(), FrozenGraphDef().get(), options, status));
  status.RequireOk();

  CHECK(TF_OperationInput({Op("again/product"), 0}).oper == Op("y"));
  TF_Operation* control = nullptr;
  TF_OperationGetControlInputs(Op("again/y"), &control, 1);
  CHECK(control == Op("w"));
  TF_OperationGetControlInputs(Op("again/w"), &control, 1);
  CHECK(control == Op("first"));

  int count = 0;
  TF_Output* outputs = nullptr;
  TF_ImportGraphDefResultsReturnOutputs(results.get(), &count, &outputs);
  REQUIRE(count == 1);
  CHECK(outputs[0].oper == Op("again/product"));
  TF_Operation** opers = nullptr;
  TF_ImportGraphDefResultsReturnOperations(results.get(), &count, &opers);
  REQUIRE(count == 1);
  CHECK(opers[0] == Op("again/y"));
  const char** names = nullptr;
  int* indices = nullptr;
  TF_ImportGraphDefResultsMissingUnusedInputMappings(results.get(), &count, &names, &indices);
  REQUIRE(count == 1);
  CHECK(std::string(names[0]) == "absent");
  CHECK(indices[0] == 2);
}

TEST_CASE_METHOD(FrozenGraph, "Names that are taken fail an import, unless they may change") {
  const Owned<TF_ImportGraphDefOptions> options(TF_NewImportGraphDefOptions());
  TF_ImportGraphDefOptionsAddReturnOutput(options.get(), "y", 0);
  TF_Output y = {};
  const auto import = [&](int num_outputs) {
    TF_GraphImportGraphDefWithReturnOutputs(graph.get(), FrozenGraphDef().get(), options.get(), &y,
                                            num_outputs, status);
  };
  import(1);
  status.CheckFails(TF_INVALID_ARGUMENT);
  TF_ImportGraphDefOptionsSetUniquifyNames(options.get(), 1);
  import(0);
  status.CheckFails(TF_INVALID_ARGUMENT, {"1 outputs"});
  CHECK(NamesIn(graph.get()).size() == 5);
  import(1);
  status.RequireOk();
  CHECK(y.oper == Op("y_1"));
}

TEST_CASE("Every truncation of a GraphDef gives a status or a smaller graph") {
  const Owned<TF_Buffer> whole = FrozenGraphDef();
  const Status status;
  for (size_t length = 0; length < whole->length; ++length) {
    const Owned<TF_Graph> graph(TF_NewGraph());
    const TF_Buffer part = {whole->data, length, nullptr};
    TF_GraphImportGraphDef(graph.get(), &part, nullptr, status);
    if (TF_GetCode(status) == TF_OK) continue;
    status.CheckFails(TF_INVALID_ARGUMENT);
    CHECK(NamesIn(graph.get()).empty());
  }
}

}  // namespace
}  // namespace tenon::testing
