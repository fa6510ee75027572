// Eager ops, tensor handles and functions.

#include <atomic>
#include <thread>

#include "tests/c_api/small_graph.h"

namespace tenon::testing {
namespace {

using Handle = std::shared_ptr<TFE_TensorHandle>;
using Handles = std::vector<Handle>;
using Describe = std::function<void(TFE_Op*)>;

constexpr std::string_view kCpu = "/job:localhost/replica:0/task:0/device:CPU:0";

Handle Own(TFE_TensorHandle* handle) { return {handle, TFE_DeleteTensorHandle}; }

template <typename T>
Handle Make(TF_DataType type, const Dims& dims, const std::vector<T>& values) {
  return Own(TN_NewTensorHandleCopy(type, dims.data(), dims.size(), values.data(),
                                    values.size() * sizeof(T), nullptr));
}
Handle Scalar(float value) { return Make(TF_FLOAT, {}, Floats{value}); }
Handle Vector(const Floats& values) { return Make(TF_FLOAT, {std::ssize(values)}, values); }
Handle Int(int value) { return Make(TF_INT32, {}, std::vector{value}); }
Handle Ints(const std::vector<int>& values) { return Make(TF_INT32, {std::ssize(values)}, values); }
Handle Bool(bool value) { return Make(TF_BOOL, {}, std::vector<char>{value}); }

Floats ValuesOf(const Handle& handle) {
  return TakeFloats(TFE_TensorHandleResolve(handle.get(), nullptr));
}
Dims DimsOf(const Handle& handle) {
  const TN_TensorView view = TN_TensorHandleView(handle.get());
  return {view.dims, view.dims + view.num_dims};
}
const void* DataOf(const Handle& handle) { return TN_TensorHandleView(handle.get()).data; }

Handles Call(TN_PreparedOp* op, const Handles& inputs, TF_Status* status,
             const TN_RunOptions* options = nullptr) {
  std::vector<TFE_TensorHandle*> raw;
  for (const Handle& input : inputs) raw.push_back(input.get());
  TFE_TensorHandle* outputs[4];
  const int count = TN_Execute(op, options, raw.data(), raw.size(), outputs, 4, status);
  Handles owned;
  for (int i = 0; i < count; ++i) owned.push_back(Own(outputs[i]));
  return owned;
}

struct Eager {
  Owned<TFE_Op> NewOp(const char* name, const Handles& inputs = {}) const {
    Owned<TFE_Op> op(TFE_NewOp(context.get(), name, status));
    status.RequireOk();
    for (const Handle& input : inputs) TFE_OpAddInput(op.get(), input.get(), status);
    return op;
  }

  // None on failure.
  Handles Execute(TFE_Op* op) const {
    TFE_TensorHandle* outputs[4];
    int count = 4;
    TFE_Execute(op, outputs, &count, status);
    Handles owned;
    for (int i = 0; i < count && TF_GetCode(status) == TF_OK; ++i) owned.push_back(Own(outputs[i]));
    return owned;
  }

  Handles Try(const char* name, const Handles& inputs, const Describe& describe = {}) const {
    const Owned<TFE_Op> op = NewOp(name, inputs);
    if (describe) describe(op.get());
    return Execute(op.get());
  }

  Handle Run(const char* name, const Handles& inputs, const Describe& describe = {}) const {
    const Handles outputs = Try(name, inputs, describe);
    status.RequireOk();
    return outputs.empty() ? nullptr : outputs[0];
  }

  static void Float(TFE_Op* op) { TFE_OpSetAttrType(op, "dtype", TF_FLOAT); }

  Handle Variable(const Handle& value,
                  const std::string& name = "cd2c89b7-88b7-44c8-ad83-06c2a9158347") const {
    Handle variable = Run("VarHandleOp", {}, [&](TFE_Op* op) {
      Float(op);
      TFE_OpSetAttrShape(op, "shape", nullptr, -1, status);
      TFE_OpSetAttrString(op, "shared_name", name.data(), name.size());
    });
    if (value != nullptr) Run("AssignVariableOp", {variable, value});
    return variable;
  }
  Handle Read(const Handle& variable) const { return Run("ReadVariableOp", {variable}, Float); }

  Floats Uniform(int count, int seed2 = 2) const {
    return ValuesOf(Run("RandomUniform", {Ints({count})}, [&](TFE_Op* op) {
      Float(op);
      TFE_OpSetAttrInt(op, "seed", 1);
      TFE_OpSetAttrInt(op, "seed2", seed2);
    }));
  }

  void Add(const SharedFunction& function) const {
    TFE_ContextAddFunction(context.get(), function.get(), status);
    status.RequireOk();
  }
  Owned<TN_PreparedOp> Prepare(const SharedFunction& function) const {
    Owned<TN_PreparedOp> op(TN_PrepareFunction(context.get(), function.get(), nullptr, 0, status));
    status.RequireOk();
    return op;
  }

  Status status;
  Owned<TFE_Context> context{TFE_NewContext(nullptr, status)};
};

// `name`(x) = `op`(x, constant).
SharedFunction WithConstant(const char* name, const char* op, float constant) {
  SmallGraph g;
  const TF_Output x = g.Placeholder();
  return g.ToFunction(name, {x}, {g.Op(op, {x, g.Const(constant)})});
}

void SetFunction(TFE_Op* op, const char* attr, std::string_view name) {
  TFE_OpSetAttrFunctionName(op, attr, name.data(), name.size());
}

TEST_CASE_METHOD(Eager, "An eager op follows its inputs' dtypes, shapes and values") {
  for (int round = 0; round < 2; ++round) {
    CHECK(ValuesOf(Run("AddV2", {Vector({1, 2}), Scalar(10)})) == Floats{11, 12});
    CHECK(ValuesOf(Run("AddV2", {Scalar(10), Vector({1, 2, 3})})) == Floats{11, 12, 13});
    CHECK(*static_cast<const int*>(DataOf(Run("AddV2", {Int(3), Int(4)}))) == 7);
    const Handle matrix = Make(TF_FLOAT, {2, 2}, Floats{1, 2, 3, 4});
    CHECK(ValuesOf(Run("Sum", {matrix, Int(0)})) == Floats{4, 6});
    CHECK(ValuesOf(Run("Sum", {matrix, Int(1)})) == Floats{3, 7});
    CHECK(ValuesOf(Run("Unique", {Vector({5, 5, 6})})) == Floats{5, 6});
    CHECK(ValuesOf(Run("Unique", {Vector({5, 5, 5})})) == Floats{5});
    CHECK(DimsOf(Run("Neg", {Vector({})})) == Dims{0});

    const Handle flat = Run("Reshape", {matrix, Ints({-1})});
    CHECK(DimsOf(flat) == Dims{4});
    CHECK(DataOf(flat) == DataOf(matrix));
    CHECK(TN_TensorHandleId(flat.get()) != TN_TensorHandleId(matrix.get()));
  }
  // More shapes than an op keeps kernels for.
  for (int size = 0; size < 200; ++size) {
    REQUIRE(ValuesOf(Run("Fill", {Ints({size % 100}), Scalar(2)})) == Floats(size % 100, 2));
  }
}

TEST_CASE_METHOD(Eager, "Eager ops take lists, whole or item by item") {
  const Handle a = Vector({1});
  const Handle b = Vector({2, 3});
  TFE_TensorHandle* list[] = {a.get(), b.get()};
  const auto concat = NewOp("ConcatV2");
  CHECK(TFE_OpGetInputLength(concat.get(), "values", status) == -1);
  status.CheckFails(TF_NOT_FOUND);
  TFE_OpAddInputList(concat.get(), list, 2, status);
  TFE_OpAddInput(concat.get(), Int(0).get(), status);  // The op keeps it alive.
  CHECK(TFE_OpGetInputLength(concat.get(), "values", status) == 2);
  CHECK(TFE_OpGetOutputLength(concat.get(), "output", status) == 1);
  CHECK(TFE_OpGetFlatInputCount(concat.get(), status) == 3);
  CHECK(TFE_OpGetFlatInput(concat.get(), 1, status) == b.get());
  CHECK(TFE_OpGetFlatInput(concat.get(), 3, status) == nullptr);
  CHECK(ValuesOf(Execute(concat.get()).at(0)) == Floats{1, 2, 3});
  CHECK(TFE_OpGetFlatInputCount(concat.get(), status) == 0);

  CHECK(ValuesOf(Run("ConcatV2", {b, a, a, Int(0)})) == Floats{2, 3, 1, 1});
  const Handles same = Try("IdentityN", {a, Int(1)});
  REQUIRE(same.size() == 2);
  CHECK(TFE_TensorHandleDataType(same[1].get()) == TF_INT32);
  TFE_OpAddInputList(NewOp("Neg").get(), list, 2, status);
  status.CheckFails(TF_INVALID_ARGUMENT, {"not a list"});
}

TEST_CASE_METHOD(Eager, "Every kind of attribute reaches an eager op") {
  const auto leaky = [](TFE_Op* op) {
    TFE_OpSetAttrFloat(op, "alpha", 0.5);
    TFE_OpSetAttrFloat(op, "alpha", 0.25);  // As in libtensorflow, the first counts.
  };
  CHECK(ValuesOf(Run("LeakyRelu", {Scalar(-2)}, leaky)) == Floats{-1});
  CHECK(ValuesOf(Run("LeakyRelu", {Scalar(-2)}, [&](TFE_Op* op) {
          TFE_OpSetAttrValueProto(op, "alpha", "\x25\x00\x00\x40\x40", 5, status);  // f: 3
        })) == Floats{-6});
  const Handle row = Make(TF_FLOAT, {1, 2}, Floats{1, 2});
  CHECK(ValuesOf(Run("MatMul", {row, row},
                     [](TFE_Op* op) { TFE_OpSetAttrBool(op, "transpose_b", 1); })) == Floats{5});
  CHECK(DimsOf(Run("Squeeze", {row}, [](TFE_Op* op) {
          TFE_OpSetAttrIntList(op, "squeeze_dims", Dims{0}.data(), 1);
        })) == Dims{2});
  CHECK(*static_cast<const int*>(DataOf(Run("Bucketize", {Scalar(3)}, [](TFE_Op* op) {
    TFE_OpSetAttrFloatList(op, "boundaries", Floats{1, 2, 4}.data(), 3);
  }))) == 2);
  CHECK(ValuesOf(Run("Const", {}, [&](TFE_Op* op) {
          Float(op);
          TFE_OpSetAttrTensor(op, "value", FloatTensor({1}, {7}).get(), status);
        })) == Floats{7});
  Try("EnsureShape", {row},
      [&](TFE_Op* op) { TFE_OpSetAttrShape(op, "shape", Dims{-1, 3}.data(), 2, status); });
  status.CheckFails(TF_INVALID_ARGUMENT, {"EnsureShape"});

  // An empty tf.Example, so that the one dense feature takes its default.
  TF_TString empty;
  TF_StringInit(&empty);
  const Handle text =
      Own(TN_NewTensorHandleCopy(TF_STRING, nullptr, 0, &empty, sizeof empty, status));
  CHECK(ValuesOf(Run("ParseSingleExample", {text, Vector({8, 9})}, [&](TFE_Op* op) {
          const void* key = "x";
          const size_t length = 1;
          const int64_t two = 2;
          const int64_t* dims = &two;
          const int rank = 1;
          const unsigned char flag = 1;
          TFE_OpSetAttrInt(op, "num_sparse", 0);
          TFE_OpSetAttrStringList(op, "sparse_keys", nullptr, nullptr, 0);
          TFE_OpSetAttrStringList(op, "dense_keys", &key, &length, 1);
          TFE_OpSetAttrTypeList(op, "sparse_types", nullptr, 0);
          TFE_OpSetAttrShapeList(op, "dense_shapes", &dims, &rank, 1, status);
          TFE_OpSetAttrBoolList(op, "_ignored", &flag, 1);
        })) == Floats{8, 9});

  unsigned char is_list = 0;
  CHECK(TFE_OpNameGetAttrType(context.get(), "Conv2D", "strides", &is_list, status) == TF_ATTR_INT);
  CHECK(is_list == 1);
  CHECK(TFE_OpGetAttrType(NewOp("If").get(), "then_branch", &is_list, status) == TF_ATTR_FUNC);
  CHECK(is_list == 0);
}

TEST_CASE_METHOD(Eager, "Misusing an eager op gives a status") {
  for (const char* name : {"Nope", "_Dereference"}) {
    CHECK(TFE_NewOp(context.get(), name, status) == nullptr);
    status.CheckFails(TF_NOT_FOUND, {name});
  }
  Try("AddV2", {Scalar(1), Int(1)});
  status.CheckFails(TF_INVALID_ARGUMENT, {"AddV2", "'y'", "int32"});
  Try("AddV2", {Scalar(1)});
  status.CheckFails(TF_INVALID_ARGUMENT);
  Try("AddV2", {Vector({1, 2}), Vector({1, 2, 3})});
  status.CheckFails(TF_INVALID_ARGUMENT, {"AddV2"});
  Try("Cast", {Scalar(1)});
  status.CheckFails(TF_NOT_FOUND, {"DstT"});
  Try("LeakyRelu", {Scalar(1)}, [](TFE_Op* op) { TFE_OpSetAttrInt(op, "alpha", 1); });
  status.CheckFails(TF_INVALID_ARGUMENT, {"alpha"});
  Try("Squeeze", {Scalar(1)},
      [](TFE_Op* op) { TFE_OpSetAttrIntList(op, "squeeze_dims", nullptr, 2); });
  status.CheckFails(TF_INVALID_ARGUMENT, {"NULL"});
  Try("Assign", {Scalar(1), Scalar(2)});
  status.CheckFails(TF_INVALID_ARGUMENT, {"graph"});
  Try("Placeholder", {}, Float);
  status.CheckFails(TF_INVALID_ARGUMENT);
  Try("GetSessionHandle", {Scalar(1)});
  status.CheckFails(TF_FAILED_PRECONDITION, {"session"});

  // A kernel that has failed does not spoil the next call.
  Try("GatherV2", {Vector({4, 5}), Int(2), Int(0)});
  status.CheckFails(TF_INVALID_ARGUMENT);
  CHECK(ValuesOf(Run("GatherV2", {Vector({4, 5}), Int(1), Int(0)})) == Floats{5});

  const auto neg = NewOp("Neg", {Scalar(1)});
  int room = 0;
  TFE_Execute(neg.get(), nullptr, &room, status);
  status.CheckFails(TF_INVALID_ARGUMENT, {"room"});
  CHECK(ValuesOf(Execute(neg.get()).at(0)) == Floats{-1});
  TFE_OpAddInput(neg.get(), nullptr, status);
  status.CheckFails(TF_INVALID_ARGUMENT);
  CHECK(TFE_TensorHandleDim(Scalar(1).get(), 0, status) == -1);
  CHECK(TFE_TensorHandleNumDims(nullptr, status) == -1);
  TFE_DeleteOp(nullptr);
  TFE_DeleteContext(nullptr);
  TFE_DeleteTensorHandle(nullptr);
}

TEST_CASE_METHOD(Eager, "Eager ops name their device") {
  const auto op = NewOp("Neg", {Scalar(1)});
  TFE_OpSetDevice(op.get(), "CPU", status);
  status.CheckFails(TF_INVALID_ARGUMENT);
  TFE_OpSetDevice(op.get(), "/gpu:1", status);
  CHECK(TFE_OpGetDevice(op.get(), status) == std::string("/device:GPU:1"));
  Execute(op.get());
  status.CheckFails(TF_INVALID_ARGUMENT, {"GPU:1"});
  TFE_OpReset(op.get(), "Square", "/cpu:0", status);
  TFE_OpAddInput(op.get(), Int(3).get(), status);
  const Handle result = Execute(op.get()).at(0);
  CHECK(TFE_OpGetDevice(op.get(), status) == kCpu);
  CHECK(TFE_TensorHandleBackingDeviceName(result.get(), status) == kCpu);
  CHECK(Own(TFE_TensorHandleCopyToDevice(result.get(), context.get(), "CPU:0", status)) != nullptr);
  CHECK(TFE_TensorHandleCopyToDevice(result.get(), context.get(), "GPU:0", status) == nullptr);

  const Owned<TFE_ContextOptions> options(TFE_NewContextOptions());
  TFE_ContextOptionsSetConfig(options.get(), "\x10\x01\x38\x01", 4, status);  // 1 thread, soft.
  TFE_ContextOptionsSetAsync(options.get(), 1);
  context.reset(TFE_NewContext(options.get(), status));
  CHECK(TN_ContextThreads(context.get()) == 1);
  Run("Neg", {Scalar(1)}, [&](TFE_Op* neg) { TFE_OpSetDevice(neg, "/gpu:0", status); });

  TFE_Executor* executor = TFE_ContextGetExecutorForThread(context.get());
  CHECK(TFE_ExecutorIsAsync(executor));
  TFE_ExecutorWaitForAllPendingNodes(executor, status);
  status.RequireOk();
  TFE_DeleteExecutor(executor);
  TFE_ContextSetThreadLocalDevicePlacementPolicy(context.get(), TFE_DEVICE_PLACEMENT_WARN);
  CHECK(TFE_ContextGetDevicePlacementPolicy(context.get()) == TFE_DEVICE_PLACEMENT_WARN);
  auto elsewhere = TFE_DEVICE_PLACEMENT_WARN;
  std::thread([&] { elsewhere = TFE_ContextGetDevicePlacementPolicy(context.get()); }).join();
  CHECK(elsewhere == TFE_DEVICE_PLACEMENT_SILENT);
}

TEST_CASE_METHOD(Eager, "Handles share elements, and never write to the caller's") {
  const Owned<TF_Tensor> tensor = FloatTensor({2}, {1, 2});
  const Handle handle = Own(TFE_NewTensorHandle(tensor.get(), status));
  CHECK(DataOf(handle) == TF_TensorData(tensor.get()));
  const Handle again = Own(TFE_TensorHandleCopySharingTensor(handle.get(), status));
  CHECK(TN_TensorHandleId(again.get()) == TN_TensorHandleId(handle.get()));
  const Handle detached = Own(TN_TensorHandleDetach(handle.get(), status));
  CHECK(TN_TensorHandleId(detached.get()) != TN_TensorHandleId(handle.get()));

  const Handle lent =
      Own(TFE_HandleFromDLPack(TFE_HandleToDLPack(handle.get(), status), status, context.get()));
  CHECK(DataOf(lent) == DataOf(handle));
  CHECK(DimsOf(lent) == Dims{2});

  const float mine[] = {3, 4};
  int releases = 0;
  const auto over = [&](size_t bytes) {
    const auto release = [](void*, size_t, void* count) { ++*static_cast<int*>(count); };
    return Own(TN_NewTensorHandleOver(TF_FLOAT, Dims{2}.data(), 1, mine, bytes, release, &releases,
                                      status));
  };
  CHECK(over(4) == nullptr);
  const Handle variable = Variable(over(8));
  CHECK(releases == 0);
  Run("AssignAddVariableOp", {variable, handle});
  CHECK(releases == 1);
  CHECK(mine[0] == 3);
  CHECK(ValuesOf(Read(variable)) == Floats{4, 6});
  CHECK(TFE_HandleToDLPack(variable.get(), status) == nullptr);
}

TEST_CASE_METHOD(Eager, "An anonymous variable dies with its last handle, and a named one stays") {
  const int64_t before = TN_BytesInUse();
  Handle variable = Variable(Run("Fill", {Ints({1 << 18}), Scalar(1)}));
  CHECK(TN_BytesInUse() >= before + (1 << 20));
  variable.reset();
  CHECK(TN_BytesInUse() < before + 1000);
  Variable(Scalar(5), "named");
  const Handle snapshot = Read(Variable(nullptr, "named"));
  Run("AssignAddVariableOp", {Variable(nullptr, "named"), Scalar(1)});
  CHECK(ValuesOf(snapshot) == Floats{5});
  CHECK(ValuesOf(Read(Variable(nullptr, "named"))) == Floats{6});
}

TEST_CASE_METHOD(Eager, "Large results that reuse freed memory do not overlap") {
  Handles alive(3);
  for (int i = 0; i < 150; ++i) {
    const int size = (1 << 15) + i % 70 * 4000;
    alive[i % 3] = Run("Fill", {Ints({size}), Scalar(i)});
    for (int age = 0; age <= std::min(i, 2); ++age) {
      const TN_TensorView view = TN_TensorHandleView(alive[(i - age) % 3].get());
      REQUIRE(static_cast<const float*>(view.data)[view.num_elements - 1] == i - age);
    }
  }
}

// The numbers are TensorFlow's.
TEST_CASE_METHOD(Eager, "A seeded op has one stream for each set of attributes") {
  const Floats first = {0.40639675, 0.8575996};
  const Floats second = {0.6038654, 0.52610815};
  CHECK(Uniform(2) == first);
  CHECK(Uniform(2, 3) != first);
  CHECK(Uniform(2) == second);
  CHECK_THAT(Uniform(3), Catch::Approx(Floats{0.00496614, 0.6021979, 0.7797395}));

  SmallGraph g;
  const TF_Output shape = g.Placeholder(TF_INT32);
  const TF_Output random = g.Op("RandomUniform", {shape}, [](auto* d) {
    TF_SetAttrType(d, "dtype", TF_FLOAT);
    TF_SetAttrInt(d, "seed", 1);
    TF_SetAttrInt(d, "seed2", 2);
  });
  const SharedFunction function = g.ToFunction("draw", {shape}, {random});
  const auto draw = Prepare(function);
  CHECK(ValuesOf(Call(draw.get(), {Ints({2})}, status).at(0)) == first);
  CHECK(ValuesOf(Call(Prepare(function).get(), {Ints({2})}, status).at(0)) == first);
  CHECK(ValuesOf(Call(draw.get(), {Ints({2})}, status).at(0)) == second);

  TFE_ContextClearCaches(context.get());
  CHECK(Uniform(2) == first);
  CHECK(ValuesOf(Call(draw.get(), {Ints({2})}, status).at(0)) == first);
  // Other ops push this one's kernel out of the cache, but its stream goes on.
  for (int seed2 = 10; seed2 < 2200; ++seed2) Uniform(1, seed2);
  CHECK(Uniform(2) == second);
}

TEST_CASE_METHOD(Eager, "A context's functions run by name") {
  const SharedFunction twice = WithConstant("f", "Mul", 2);
  Add(twice);
  const Owned<TF_Buffer> serialized(TF_NewBuffer());
  TF_FunctionToFunctionDef(twice.get(), serialized.get(), status);
  TFE_ContextAddFunctionDef(context.get(), static_cast<const char*>(serialized->data),
                            serialized->length, status);
  status.RequireOk();
  TFE_ContextAddFunction(context.get(), WithConstant("f", "Mul", 3).get(), status);
  status.CheckFails(TF_INVALID_ARGUMENT, {"'f'"});

  TFE_ContextEnableRunMetadata(context.get());
  CHECK(ValuesOf(Run("f", {Vector({1, 2})})) == Floats{2, 4});
  const Owned<TF_Buffer> metadata(TF_NewBuffer());
  TFE_ContextExportRunMetadata(context.get(), metadata.get(), status);
  CHECK_THAT(TextOf(metadata.get()), Catch::Contains("Mul"));
  CHECK(ValuesOf(Run("f", {Scalar(4)})) == Floats{8});
  Try("f", {Int(1)});
  status.CheckFails(TF_INVALID_ARGUMENT, {"float32"});

  TFE_ContextRemoveFunction(context.get(), "f", status);
  CHECK(TFE_ContextHasFunction(context.get(), "f"));
  TFE_ContextRemoveFunction(context.get(), "f", status);
  CHECK(!TFE_ContextHasFunction(context.get(), "f"));
  TFE_ContextRemoveFunction(context.get(), "f", status);
  status.CheckFails(TF_INVALID_ARGUMENT);
  Add(WithConstant("f", "Mul", 3));
  CHECK(ValuesOf(Run("f", {Scalar(4)})) == Floats{12});
}

TEST_CASE_METHOD(Eager, "Calls, branches and loops run eagerly") {
  Add(WithConstant("twice", "Mul", 2));
  Add(WithConstant("next", "AddV2", 1));
  Add(WithConstant("small", "Less", 100));
  const TF_DataType result = TF_FLOAT;
  const auto branch = [&](TFE_Op* op) {
    TFE_OpSetAttrTypeList(op, "Tout", &result, 1);
    SetFunction(op, "then_branch", "twice");
    TFE_OpSetAttrFunction(op, "else_branch", NewOp("next").get());
  };
  CHECK(ValuesOf(Run("If", {Bool(true), Scalar(5)}, branch)) == Floats{10});
  CHECK(ValuesOf(Run("If", {Bool(false), Scalar(5)}, branch)) == Floats{6});
  CHECK(ValuesOf(Run("Case", {Int(1), Scalar(5)}, [&](TFE_Op* op) {
          const auto twice = NewOp("twice");
          const auto next = NewOp("next");
          const TFE_Op* branches[] = {twice.get(), next.get()};
          TFE_OpSetAttrTypeList(op, "Tout", &result, 1);
          TFE_OpSetAttrFunctionList(op, "branches", branches, 2);
        })) == Floats{6});
  CHECK(ValuesOf(Run("While", {Scalar(1)}, [](TFE_Op* op) {
          SetFunction(op, "cond", "small");
          SetFunction(op, "body", "twice");
        })) == Floats{128});
  const auto call_later = [&](TFE_Op* op) {
    TFE_OpSetAttrTypeList(op, "Tout", &result, 1);
    SetFunction(op, "f", "later");
  };
  Try("PartitionedCall", {Scalar(5)}, call_later);
  status.CheckFails(TF_NOT_FOUND, {"later"});
  Add(WithConstant("later", "Sub", 1));
  CHECK(ValuesOf(Run("PartitionedCall", {Scalar(5)}, call_later)) == Floats{4});
  CHECK(ValuesOf(Try("Switch", {Scalar(5), Bool(true)}).at(1)) == Floats{5});
}

TEST_CASE_METHOD(Eager,
                 "A function updates the variables that it is given, in place and in order") {
  SmallGraph g;
  const Outputs arguments = {g.Placeholder(TF_RESOURCE), g.Placeholder()};
  const TF_Output before = g.Op("Neg", {g.Read(arguments[0])});
  g.Op("AssignAddVariableOp", arguments);
  const TF_Output after = g.Op("Neg", {g.Read(arguments[0])});
  const auto step = Prepare(g.ToFunction("step", arguments, {before, after}));

  const Handle a = Variable(Vector({1, 2}));
  const Handle b = Variable(Vector({10}));
  const void* storage = DataOf(Read(a));
  for (float i = 0; i < 4; ++i) {
    const Handles outputs = Call(step.get(), {a, Vector({1, 1})}, status);
    CHECK(ValuesOf(outputs.at(0)) == Floats{-1 - i, -2 - i});
    CHECK(ValuesOf(outputs.at(1)) == Floats{-2 - i, -3 - i});
    if (i >= 2) CHECK(ValuesOf(Call(step.get(), {b, Vector({1})}, status).at(1))[0] == -9 - i);
  }
  CHECK(DataOf(Read(a)) == storage);
}

TEST_CASE_METHOD(Eager, "A function that only reads a variable sees every change") {
  SmallGraph g;
  const Outputs arguments = {g.Placeholder(TF_RESOURCE), g.Placeholder()};
  const TF_Output y = g.Op("Mul", {g.Op("Square", {g.Read(arguments[0])}), arguments[1]});
  const auto scale = Prepare(g.ToFunction("scale", arguments, {y}));
  const Handle variable = Variable(Scalar(0));
  const auto call = [&](const Handle& which, const TN_RunOptions* options = nullptr) {
    return ValuesOf(Call(scale.get(), {which, Scalar(2)}, status, options).at(0))[0];
  };
  for (float value = 1; value < 4; ++value) {
    Run("AssignVariableOp", {variable, Scalar(value)});
    for (int i = 0; i < 40; ++i) REQUIRE(call(variable) == 2 * value * value);
  }
  const Owned<TN_Profile> profile(TN_NewProfile());
  const Owned<TN_RunOptions> options(TN_NewRunOptions());
  TN_RunOptionsSetProfile(options.get(), profile.get());
  call(variable, options.get());
  CHECK(TN_ProfileCount(profile.get()) == 1);  // Reading and squaring were folded.
  CHECK(call(Variable(Scalar(5))) == 50);
  CHECK(call(variable) == 18);
}

TEST_CASE_METHOD(Eager, "A prepared function carries its callees, and frees what it holds") {
  const int64_t before = TN_BytesInUse();
  Owned<TN_PreparedOp> outer;
  {
    SmallGraph g;
    TF_GraphCopyFunction(g.get(), WithConstant("inner", "Mul", 2).get(), nullptr, status);
    const TF_Output x = g.Placeholder();
    const TF_Output y = g.Op("Cumsum", {g.Op("inner", {x}), g.Op("Rank", {g.Const(0)})});
    outer = Prepare(g.ToFunction("outer", {x}, {y, x}));
  }
  Handle input = Vector(Floats(1 << 18, 1));
  context.reset();
  for (int i = 0; i < 3; ++i) {
    const Handles outputs = Call(outer.get(), {input}, status);
    CHECK(ValuesOf(outputs.at(0))[2] == 6);
    CHECK(DataOf(outputs.at(1)) == DataOf(input));
  }
  TFE_TensorHandle* raw = input.get();
  CHECK(TN_Execute(outer.get(), nullptr, &raw, 1, &raw, 1, status) == 2);
  status.CheckFails(TF_INVALID_ARGUMENT, {"room"});
  input.reset();
  CHECK(TN_BytesInUse() >= before + (1 << 20));  // The arena.
  outer.reset();
  CHECK(TN_BytesInUse() == before);
}

TEST_CASE_METHOD(Eager, "An endless eager function can be cancelled, timed out and interrupted") {
  Add(WithConstant("always", "Less", 1));
  Add(WithConstant("same", "Mul", 1));
  const auto op = NewOp("While");
  SetFunction(op.get(), "cond", "always");
  SetFunction(op.get(), "body", "same");
  const Owned<TN_PreparedOp> loop(TN_PrepareOp(op.get(), status));
  const Owned<TN_RunOptions> options(TN_NewRunOptions());
  TN_RunOptionsSetTimeout(options.get(), 5);
  Call(loop.get(), {Scalar(0)}, status, options.get());
  status.CheckFails(TF_DEADLINE_EXCEEDED);

  const Owned<TN_Cancellation> cancellation(TN_NewCancellation());
  TN_RunOptionsSetTimeout(options.get(), 0);
  TN_RunOptionsSetCancellation(options.get(), cancellation.get());
  std::thread canceller(TN_Cancel, cancellation.get());
  Call(loop.get(), {Scalar(0)}, status, options.get());
  canceller.join();
  status.CheckFails(TF_CANCELLED);

  int polls = 0;
  TN_SetThreadInterruptPoll([](void* count) { return ++*static_cast<int*>(count) == 2; }, &polls);
  Call(loop.get(), {Scalar(0)}, status);
  TN_SetThreadInterruptPoll(nullptr, nullptr);
  status.CheckFails(TF_CANCELLED, {"interrupted"});
  CHECK(ValuesOf(Call(loop.get(), {Scalar(3)}, status).at(0)) == Floats{3});
}

TEST_CASE_METHOD(Eager, "A session's variable can be used eagerly, and outlives the session") {
  SmallGraph g;
  const TF_Output variable = g.Variable();
  const TF_Output read = g.Read(variable);
  Owned<TF_Session> session(TF_NewSession(g.get(), nullptr, status));
  const auto fetch = [&](TF_Output output) {
    TF_Tensor* value = nullptr;
    TF_SessionRun(session.get(), nullptr, nullptr, nullptr, 0, &output, &value, 1, nullptr, 0,
                  nullptr, status);
    return value;
  };
  const Handle handle = Own(TFE_NewTensorHandle(Owned<TF_Tensor>(fetch(variable)).get(), status));
  for (const float value : {1, 2}) {
    Run("AssignVariableOp", {handle, Scalar(value)});
    CHECK(TakeFloats(fetch(read)) == Floats{value});
  }
  session.reset();
  CHECK(ValuesOf(Read(handle)) == Floats{2});
}

TEST_CASE_METHOD(Eager, "Threads share prepared ops, functions and variables") {
  const Owned<TN_PreparedOp> add(TN_PrepareOp(NewOp("AssignAddVariableOp").get(), status));
  const Owned<TN_PreparedOp> negate(TN_PrepareOp(NewOp("Neg").get(), status));
  const auto twice = Prepare(WithConstant("twice", "Mul", 2));
  const Handle total = Variable(Scalar(0));
  std::atomic<int> wrong = 0;
  std::vector<std::thread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int i = 0; i < 300; ++i) {
        const Handle x = Vector(Floats(1 + i % 3, thread));
        const Handles y = Call(twice.get(), Call(negate.get(), {x}, nullptr), nullptr);
        if (y.empty() || *static_cast<const float*>(DataOf(y[0])) != -2 * thread) ++wrong;
        Call(add.get(), {total, Scalar(1)}, nullptr);
        if (i % 100 == thread) TFE_ContextClearCaches(context.get());
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(wrong == 0);
  CHECK(ValuesOf(Read(total)) == Floats{1200});
}

}  // namespace
}  // namespace tenon::testing
