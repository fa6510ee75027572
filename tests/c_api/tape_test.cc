#include <thread>

#include "tests/c_api/gradient_support.h"

namespace tenon::testing::gradients {
namespace {

using Handle = std::shared_ptr<TFE_TensorHandle>;
using Handles = std::vector<Handle>;

Handle Own(TFE_TensorHandle* handle) { return {handle, TFE_DeleteTensorHandle}; }

std::vector<TFE_TensorHandle*> Pointers(const Handles& handles) {
  std::vector<TFE_TensorHandle*> pointers;
  for (const Handle& handle : handles) pointers.push_back(handle.get());
  return pointers;
}

struct Result {
  Handle values;
  Handle indices;
  Handle dense_shape;
};

struct Eager {
  Handle Of(const Owned<TF_Tensor>& tensor) {
    return Own(TFE_NewTensorHandle(tensor.get(), status));
  }
  Handle Of(const Floats& values) { return Of(FloatTensor(VectorOf(values), values)); }

  Floats Read(const Handle& handle) {
    REQUIRE(handle != nullptr);
    return TakeFloats(TFE_TensorHandleResolve(handle.get(), status));
  }

  Handle Op(const char* type, const Handles& inputs,
            const std::function<void(TFE_Op*)>& setup = {}) {
    const Owned<TFE_Op> op(TFE_NewOp(context.get(), type, status));
    status.RequireOk();
    for (const Handle& input : inputs) TFE_OpAddInput(op.get(), input.get(), status);
    if (setup) setup(op.get());
    TFE_TensorHandle* output = nullptr;
    int count = 1;
    TFE_Execute(op.get(), &output, &count, status);
    status.RequireOk();
    return Own(output);
  }

  Owned<TN_PreparedOp> Prepare(const Owned<TF_Function>& function) {
    return Owned<TN_PreparedOp>(
        TN_PrepareFunction(context.get(), function.get(), nullptr, 0, status));
  }

  Handle Call(const Owned<TN_PreparedOp>& function, const Handles& inputs) {
    TFE_TensorHandle* output = nullptr;
    TN_Execute(function.get(), nullptr, Pointers(inputs).data(), inputs.size(), &output, 1, status);
    status.RequireOk();
    return Own(output);
  }

  static void SetFloat(TFE_Op* op) { TFE_OpSetAttrType(op, "dtype", TF_FLOAT); }

  Handle Variable(const char* name, const Floats& values) {
    Handle handle = Op("VarHandleOp", {}, [&](TFE_Op* op) {
      SetFloat(op);
      TFE_OpSetAttrShape(op, "shape", VectorOf(values).data(), 1, status);
      TFE_OpSetAttrString(op, "shared_name", name, std::string_view(name).size());
    });
    Op("AssignVariableOp", {handle, Of(values)});
    return handle;
  }

  // A tape that is recording.
  Owned<TN_Tape> Tape(const Handles& watched, bool persistent = false, bool variables = true) {
    Owned<TN_Tape> tape(TN_NewTape(context.get(), persistent, variables, status));
    TN_TapeBegin(tape.get(), status);
    for (const Handle& tensor : watched) TN_TapeWatch(tape.get(), tensor.get(), status);
    status.RequireOk();
    return tape;
  }

  std::vector<Result> Gradients(const Owned<TN_Tape>& tape, const Handle& y, const Handles& xs,
                                const Handle& weight = nullptr) {
    const TN_EagerGradient seed = {weight.get(), nullptr, nullptr};
    std::vector<TN_EagerGradient> found(xs.size());
    TN_TapeGradient(tape.get(), Pointers({y}).data(), &seed, 1, Pointers(xs).data(), xs.size(),
                    found.data(), status);
    std::vector<Result> results;
    for (const TN_EagerGradient& each : found) {
      results.push_back({Own(each.values), Own(each.indices), Own(each.dense_shape)});
    }
    return results;
  }

  Handle Gradient(const Owned<TN_Tape>& tape, const Handle& y, const Handle& x) {
    return Gradients(tape, y, {x})[0].values;
  }

  Status status;
  Owned<TFE_Context> context{
      TFE_NewContext(Owned<TFE_ContextOptions>(TFE_NewContextOptions()).get(), status)};
};

TEST_CASE_METHOD(Eager, "A tape differentiates what it watched, once") {
  const Handle x = Of({1, 2});
  const Handle unwatched = Of({3, 5});
  const Handle unused = Of({1});
  const auto tape = Tape({x, unused});
  const Handle product = Op("Mul", {x, unwatched});
  const Handle y = Op("Mul", {product, x});
  const auto found = Gradients(tape, y, {x, product, unwatched, unused}, Of({1, 10}));
  CHECK(Read(found[0].values) == Floats{6, 200});
  CHECK(Read(found[1].values) == Floats{1, 20});
  CHECK(found[2].values == nullptr);
  CHECK(found[3].values == nullptr);
  CHECK(!TN_TapesAreRecording());
  CHECK(Gradient(tape, y, x) == nullptr);
  status.CheckFails(TF_FAILED_PRECONDITION, {"persistent"});
}

TEST_CASE_METHOD(Eager, "A tape records only between begin and end, unpaused, on its thread") {
  const Handle x = Of({3});
  const auto tape = Tape({x}, true);
  TN_TapeBegin(tape.get(), status);
  status.CheckFails(TF_FAILED_PRECONDITION);
  CHECK(TN_TapesWouldRecord(Pointers({x}).data(), 1));
  CHECK(!TN_TapesSetPaused(true));
  const Handle paused = Op("Square", {x});
  CHECK(TN_TapesSetPaused(false));
  Handle elsewhere;
  std::thread([&] { elsewhere = Op("Square", {x}); }).join();
  TN_TapeEnd(tape.get(), status);
  const Handle ended = Op("Square", {x});
  TN_TapeEnd(tape.get(), status);
  status.CheckFails(TF_FAILED_PRECONDITION);
  TN_TapeBegin(tape.get(), status);
  const Handle resumed = Op("Square", {x});
  for (const Handle& y : {paused, elsewhere, ended}) CHECK(Gradient(tape, y, x) == nullptr);
  CHECK(Read(Gradient(tape, resumed, x)) == Floats{6});
}

TEST_CASE_METHOD(Eager, "A tape that is deleted stops recording, from any thread") {
  Tape({});
  CHECK(!TN_TapesAreRecording());
  auto tape = Tape({});
  std::thread([&] { tape.reset(); }).join();
  CHECK(!TN_TapesAreRecording());
}

TEST_CASE_METHOD(Eager, "A tape keeps only what rules read, and frees it with the gradient") {
  const Handle x = Of({3});
  const auto tape = Tape({x});
  static const float kValue = 2;
  const auto lend = [&](bool& is_freed) {
    const auto release = [](void*, size_t, void* flag) { *static_cast<bool*>(flag) = true; };
    return Own(TN_NewTensorHandleOver(TF_FLOAT, nullptr, 0, &kValue, sizeof(kValue), release,
                                      &is_freed, status));
  };
  bool term_is_freed = false;
  bool factor_is_freed = false;
  const Handle y = Op("Mul", {Op("AddV2", {x, lend(term_is_freed)}), lend(factor_is_freed)});
  CHECK(term_is_freed);
  CHECK(!factor_is_freed);
  CHECK(Read(Gradient(tape, y, x)) == Floats{2});
  CHECK(factor_is_freed);
}

TEST_CASE_METHOD(Eager, "Tapes watch the variables that are noted, and keep gathers sparse") {
  const Handle table = Variable("table", {1, 2, 3});
  const auto heedless = Tape({}, false, false);
  const auto tape = Tape({});
  TN_TapesNoteVariable(table.get(), status);
  const Handle rows = Op("ResourceGather", {table, Of(IntTensor({2}, {2, 2}))}, SetFloat);
  const Handle y = Op("Square", {rows});
  CHECK(TN_TapeWatchedVariables(heedless.get(), nullptr, 0, status) == 0);
  TFE_TensorHandle* watched = nullptr;
  REQUIRE(TN_TapeWatchedVariables(tape.get(), &watched, 1, status) == 1);
  const Result sparse = Gradients(tape, y, {Own(watched)})[0];
  CHECK(Read(sparse.values) == Floats{6, 6});
  CHECK(TN_TensorHandleView(sparse.indices.get()).num_elements == 2);
  CHECK(*static_cast<const int32_t*>(TN_TensorHandleView(sparse.dense_shape.get()).data) == 3);
}

TEST_CASE_METHOD(Eager, "An op without a rule runs under a tape, and fails its gradient") {
  Nodes body;
  const TF_Output argument = body.Placeholder();
  const auto function =
      Prepare(body.Function("opaque", {argument}, {Undifferentiated(body, argument)}));
  const Handle x = Of({3});
  const auto tape = Tape({x}, true);
  for (const Handle& y : {Op("IgammaGradA", {x, x}), Call(function, {x})}) {
    CHECK(Gradient(tape, y, x) == nullptr);
    status.CheckFails(TF_NOT_FOUND, {"IgammaGradA"});
  }
}

TEST_CASE_METHOD(Eager, "Nested and persistent tapes give higher orders, of ops and of calls") {
  const auto function = Prepare(SquareTimes());
  const Handle x = Of({2});
  const bool calls = GENERATE(false, true);
  const auto fourth_power = [&] {
    const Handle square = Op("Square", {x});
    return calls ? Call(function, {x, square}) : Op("Square", {square});
  };
  SECTION("one") {
    const auto tape = Tape({x});
    CHECK(Read(Gradient(tape, fourth_power(), x)) == Floats{32});
  }
  SECTION("nested") {
    const Owned<TN_Tape> tapes[] = {Tape({x}), Tape({x}), Tape({x})};
    const Handle first = Gradient(tapes[2], fourth_power(), x);
    const Handle second = Gradient(tapes[1], first, x);
    CHECK(Read(second) == Floats{48});
    CHECK(Read(Gradient(tapes[0], second, x)) == Floats{48});
  }
  SECTION("persistent") {
    const auto tape = Tape({x}, true);
    Handle y = fourth_power();
    for (const float expected : {32, 48, 48, 24}) {
      y = Gradient(tape, y, x);
      CHECK(Read(y) == Floats{expected});
    }
  }
}

TEST_CASE_METHOD(Eager, "A call's gradient is sparse, and fits any shape") {
  Nodes body;
  const TF_Output handle = body.Placeholder(TF_RESOURCE);
  const TF_Output scale = body.Placeholder();
  const TF_Output rows = body.Op("ResourceGather", {handle, body.Const(IntTensor({2}, {0, 2}))},
                                 [](auto* node) { TF_SetAttrType(node, "dtype", TF_FLOAT); });
  const auto function =
      Prepare(body.Function("lookup", {handle, scale}, {body.Op("Mul", {rows, scale})}));
  const Handle table = Variable("table", {1, 2, 3});
  for (const Floats& factors : {Floats{5}, Floats{5, 5}}) {
    const Handle x = Of(factors);
    const auto tape = Tape({table, x});
    const auto found = Gradients(tape, Call(function, {table, x}), {table, x});
    CHECK(found[0].indices != nullptr);
    CHECK(Read(found[0].values) == Floats{5, 5});
    CHECK(Read(found[1].values) == (factors.size() == 1 ? Floats{4} : Floats{1, 3}));
  }
}

TEST_CASE_METHOD(Eager, "Dropping a function frees the functions that were derived from it") {
  static const float kValue = 2;
  bool is_freed = false;
  Owned<TN_PreparedOp> function;
  Handle lent = Own(TN_NewTensorHandleOver(
      TF_FLOAT, nullptr, 0, &kValue, sizeof(kValue),
      [](void*, size_t, void* flag) { *static_cast<bool*>(flag) = true; }, &is_freed, status));
  // Only the backward function holds the tensor.
  TN_RegisterGradient(
      "Lent",
      [](void* tensor, TN_GradientRequest* request, TF_Status* status) {
        request->input_gradients[0].values =
            TN_GradientImportEager(request, static_cast<TFE_TensorHandle*>(tensor), status);
      },
      lent.get(), nullptr, status);
  {
    Nodes body;
    const TF_Output argument = body.Placeholder();
    function = Prepare(body.Function("lent", {argument}, {body.WithGradient(argument, "Lent")}));
  }
  const Handle x = Of(FloatTensor({}, {1}));
  const auto differentiate = [&] {
    const auto tape = Tape({x});
    return Read(Gradient(tape, Call(function, {x}), x));
  };
  CHECK(differentiate() == Floats{2});
  TN_UnregisterGradient("Lent");
  lent.reset();
  CHECK(differentiate() == Floats{2});
  CHECK(!is_freed);
  function.reset();
  CHECK(is_freed);
}

TEST_CASE_METHOD(Eager, "A custom gradient replaces what was recorded, and may fail") {
  struct Custom {
    Eager* eager;
    bool fails;
    bool is_freed = false;
  } custom = {this, GENERATE(false, true)};
  const auto negate = [](void* data, const TN_EagerGradient* dys, int, const bool* needed,
                         TN_EagerGradient* dxs, int, TF_Status* status) {
    const auto& custom = *static_cast<Custom*>(data);
    CHECK((needed[0] && !needed[1] && dys[1].values == nullptr));
    const Handle negated = custom.eager->Op("Neg", {Handle(Handle(), dys[0].values)});
    dxs[0].values = TFE_TensorHandleCopySharingTensor(negated.get(), status);
    if (custom.fails) TF_SetStatus(status, TF_ABORTED, "mine");
  };
  const Handle x = Of({3});
  const auto tape = Tape({x});
  const Handle y = Op("Square", {x});
  TN_TapesRecordCustom(
      Pointers({x, Of({1})}).data(), 2, Pointers({y, Of({1})}).data(), 2, negate, &custom,
      [](void* data) { static_cast<Custom*>(data)->is_freed = true; }, status);
  CHECK(!custom.is_freed);
  const Handle gradient = Gradient(tape, Op("Square", {y}), x);
  if (custom.fails) {
    status.CheckFails(TF_ABORTED, {"mine"});
  } else {
    CHECK(Read(gradient) == Floats{-18});
  }
  CHECK(custom.is_freed);
}

}  // namespace
}  // namespace tenon::testing::gradients
