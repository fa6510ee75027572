#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <thread>

#include "tests/c_api/support.h"

namespace tenon::testing {
namespace {

namespace fs = std::filesystem;

struct Scratch {
  Scratch() { REQUIRE(mkdtemp(path.data()) != nullptr); }
  ~Scratch() { fs::remove_all(path); }

  std::string operator/(const char* name) const { return path + "/" + name; }

  std::string path = fs::temp_directory_path() / "tenon-XXXXXX";
};

// The sampler computes y = x * weights + [0.5, -0.5].
struct Model {
  explicit Model(const std::string& directory = "tests/models/sampler") {
    const char* tag = "serve";
    session.reset(TF_LoadSessionFromSavedModel(nullptr, nullptr, directory.c_str(), &tag, 1,
                                               graph.get(), nullptr, status));
    status.RequireOk();
    signature = TN_SignaturesFind(TN_SessionSignatures(session.get()), "serving_default", status);
  }

  TN_TrainerConfig Config(TN_OptimizerKind kind) const {
    TN_TrainerConfig config = {.signature = signature,
                               .output = "y",
                               .loss = TN_LOSS_MEAN_SQUARED_ERROR,
                               .optimizer = TN_DefaultOptimizer(kind)};
    config.optimizer.learning_rate = 0.25;
    return config;
  }

  Owned<TN_Trainer> Trainer(const TN_TrainerConfig& config) const {
    return Owned<TN_Trainer>(TN_NewTrainer(session.get(), &config, status));
  }

  double Step(TN_Trainer* trainer, const Dims& dims = {1, 2}, const Floats& labels = {0, 0}) const {
    const Owned<TF_Tensor> y = FloatTensor(dims, labels);
    TF_Tensor* input = x.get();
    const char* name = "x";
    const TN_Batch batch = {&name, &input, 1, y.get()};
    return TN_TrainerStep(trainer, &batch, status);
  }

  TF_Tensor* Serve(TF_Status* own_status) const {
    TF_Tensor* input = x.get();
    TF_Tensor* y = nullptr;
    const char* name = "y";
    TN_SessionRunSignature(session.get(), nullptr, signature, nullptr, &input, 1, &name, &y, 1,
                           own_status);
    return y;
  }
  Floats Serve() const { return TakeFloats(Serve(status)); }

  Status status;
  Owned<TF_Graph> graph{TF_NewGraph()};
  Owned<TF_Session> session;
  const TN_Signature* signature = nullptr;
  Owned<TF_Tensor> x = FloatTensor({1, 3}, {1, 0, 0});
};

TEST_CASE("A step follows the gradient, and a saved model has the new weights") {
  const Scratch scratch;
  fs::copy("tests/models/sampler", scratch / "model", fs::copy_options::recursive);
  const Model model(scratch / "model");
  const Owned<TN_Trainer> trainer = model.Trainer(model.Config(TN_OPTIMIZER_SGD));
  model.status.RequireOk();
  CHECK(TN_StringsCount(TN_TrainerVariables(trainer.get())) == 1);
  CHECK(model.Step(trainer.get()) == 2.25);
  CHECK(model.Serve() == Floats{1.125, 1.125});

  if (GENERATE(false, true)) fs::remove_all(scratch / "model");
  TN_TrainerSave(trainer.get(), (scratch / "model").c_str(), model.status);
  model.status.RequireOk();
  CHECK(Model(scratch / "model").Serve() == Floats{1.125, 1.125});
}

TEST_CASE("A resumed run equals an uninterrupted one") {
  const auto kind = GENERATE(TN_OPTIMIZER_MOMENTUM, TN_OPTIMIZER_ADAGRAD, TN_OPTIMIZER_RMSPROP,
                             TN_OPTIMIZER_FTRL, TN_OPTIMIZER_ADAMW);
  const Scratch scratch;
  const Model first;
  const Owned<TN_Trainer> trainer = first.Trainer(first.Config(kind));
  for (int step = 0; step < 3; ++step) {
    first.Step(trainer.get());
    if (step == 0) continue;
    TN_DeleteStrings(
        TN_TrainerCheckpoint(trainer.get(), (scratch / "a/b").c_str(), 1, first.status));
    first.status.RequireOk();
  }
  CHECK(!TN_CheckpointExists((scratch / "a/b/ckpt-2").c_str()));

  const Model second;
  const Owned<TN_Trainer> resumed = second.Trainer(second.Config(kind));
  TN_TrainerRestore(resumed.get(), scratch.path.c_str(), second.status);
  second.status.CheckFails(TF_NOT_FOUND, {"no checkpoint"});
  TN_TrainerRestore(resumed.get(), (scratch / "a/b").c_str(), second.status);
  second.status.RequireOk();
  CHECK(TN_TrainerSteps(resumed.get()) == 3);
  for (int step = 0; step < 3; ++step)
    CHECK(first.Step(trainer.get()) == second.Step(resumed.get()));
  CHECK(first.Serve() == second.Serve());
}

TEST_CASE("Other threads serve during training") {
  const Model model;
  std::atomic<int> served = 0;
  std::atomic<int> torn = 0;
  std::jthread server([&](const std::stop_token& stop) {
    for (const Status status; !stop.stop_requested(); ++served) {
      const Owned<TF_Tensor> y(model.Serve(status));
      // Both outputs start equal, and every step moves them alike.
      const auto* values = y != nullptr ? static_cast<float*>(TF_TensorData(y.get())) : nullptr;
      if (values == nullptr || std::abs(values[0] - values[1]) > 1e-5) ++torn;
    }
  });
  const Owned<TN_Trainer> trainer = model.Trainer(model.Config(TN_OPTIMIZER_SGD));
  for (int step = 0; step < 100 || served < 100; ++step) {
    model.Step(trainer.get(), {1, 2}, Floats(2, static_cast<float>(step % 2)));
  }
  model.status.RequireOk();
  CHECK(torn == 0);
}

TEST_CASE("A trainer says what is wrong, and a failed step changes nothing") {
  const Model model;
  const auto refuses = [&](const auto& change, TF_Code code, const Strings& words) {
    TN_TrainerConfig config = model.Config(TN_OPTIMIZER_ADAM);
    change(config);
    CHECK(model.Trainer(config) == nullptr);
    model.status.CheckFails(code, words);
  };
  const char* absent = "absent";
  refuses([](auto& c) { c.output = nullptr; }, TF_INVALID_ARGUMENT, {"'largest', 'y'"});
  refuses([](auto& c) { c.output = "largest"; }, TF_INVALID_ARGUMENT, {"int64"});
  refuses([](auto& c) { c.optimizer.beta1 = 1; }, TF_INVALID_ARGUMENT, {"beta1"});
  refuses([&](auto& c) { c.variables = &absent, c.num_variables = 1; }, TF_NOT_FOUND, {"'absent'"});

  const Owned<TN_Trainer> trainer = model.Trainer(model.Config(TN_OPTIMIZER_ADAM));
  model.Step(trainer.get(), {2, 1}, {0, 0});
  model.status.CheckFails(TF_INVALID_ARGUMENT, {"labels", "[2,1]"});
  model.Step(trainer.get(), {2, 2}, {0, 0, 0, 0});
  model.status.CheckFails(TF_INVALID_ARGUMENT, {"labels", "[1,2]", "[2,2]"});
  CHECK(TN_TrainerSteps(trainer.get()) == 0);
  CHECK(model.Serve() == Floats{1.5, 1.5});
}

TEST_CASE("A trainer minimises a loss that the caller built") {
  const Model model;
  TF_OperationDescription* square = TF_NewOperation(model.graph.get(), "Square", "my_loss");
  TF_AddInput(square, TN_SignatureOutput(model.signature, 1)->output);
  TN_TrainerConfig config = model.Config(TN_OPTIMIZER_SGD);
  config.loss = TN_LOSS_CUSTOM;
  config.custom_loss = {TF_FinishOperation(square, model.status), 0};
  const Owned<TN_Trainer> trainer = model.Trainer(config);
  model.status.RequireOk();
  TF_Tensor* input = model.x.get();
  const char* name = "x";
  const TN_Batch batch = {&name, &input, 1, nullptr};
  CHECK(TN_TrainerLoss(trainer.get(), nullptr, &batch, model.status) == 2.25);
  CHECK(TN_TrainerStep(trainer.get(), &batch, model.status) == 2.25);
  CHECK(model.Serve() == Floats{1.125, 1.125});
}

struct EagerVariables {
  using Handle = Owned<TFE_TensorHandle>;

  template <typename T>
  Handle Constant(TF_DataType type, const Dims& dims, const std::vector<T>& values) const {
    return Handle(TN_NewTensorHandleCopy(type, dims.data(), dims.size(), values.data(),
                                         values.size() * sizeof(T), status));
  }

  Handle Run(const char* name, const std::vector<TFE_TensorHandle*>& inputs) const {
    const Owned<TFE_Op> op(TFE_NewOp(context.get(), name, status));
    TFE_OpSetAttrType(op.get(), "dtype", TF_FLOAT);
    if (inputs.empty()) {
      const std::string anonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
      TFE_OpSetAttrShape(op.get(), "shape", nullptr, -1, status);
      TFE_OpSetAttrString(op.get(), "shared_name", anonymous.data(), anonymous.size());
    }
    for (TFE_TensorHandle* input : inputs) TFE_OpAddInput(op.get(), input, status);
    TFE_TensorHandle* result = nullptr;
    int count = 1;
    TFE_Execute(op.get(), &result, &count, status);
    status.RequireOk();
    return Handle(result);
  }

  Handle New(const Floats& values) const {
    Handle variable = Run("VarHandleOp", {});
    Run("AssignVariableOp",
        {variable.get(), Constant(TF_FLOAT, {std::ssize(values)}, values).get()});
    return variable;
  }
  Owned<TF_Tensor> Resolve(const Handle& handle) const {
    return Owned<TF_Tensor>(TFE_TensorHandleResolve(handle.get(), status));
  }
  Floats Read(const Handle& variable) const {
    return TakeFloats(Resolve(Run("ReadVariableOp", {variable.get()})).release());
  }

  Status status;
  Owned<TFE_ContextOptions> options{TFE_NewContextOptions()};
  Owned<TFE_Context> context{TFE_NewContext(options.get(), status)};
};

TEST_CASE("An eager optimizer sums repeated rows, and its slots go into object checkpoints") {
  const EagerVariables eager;
  TN_OptimizerConfig config = TN_DefaultOptimizer(TN_OPTIMIZER_ADAGRAD);
  config.v1 = true;
  config.learning_rate = 5;
  config.initial_accumulator = 16;
  const Owned<TN_Optimizer> optimizer(TN_NewOptimizer(eager.context.get(), &config, eager.status));
  const auto variable = eager.New({1, 2, 3});
  const auto apply = [&](const std::vector<int32_t>& rows) {
    const auto values = eager.Constant(TF_FLOAT, {2}, Floats{1, 2});
    const auto indices = eager.Constant(TF_INT32, {2}, rows);
    const TN_EagerGradient gradient = {values.get(), indices.get(), nullptr};
    TFE_TensorHandle* handle = variable.get();
    TN_OptimizerApply(optimizer.get(), &handle, &gradient, 1, eager.status);
  };
  apply({1, 3});
  eager.status.CheckFails(TF_INVALID_ARGUMENT, {"no row 3"});
  apply({1, 1});
  eager.status.RequireOk();
  CHECK(eager.Read(variable) == Floats{1, -1, 3});

  const Scratch scratch;
  const EagerVariables::Handle slot(
      TN_OptimizerSlot(optimizer.get(), variable.get(), "accumulator", eager.status));
  const auto with_objects = [&](const char* name, const auto& first, const auto& second,
                                auto call) {
    const Owned<TF_Tensor> handles[] = {eager.Resolve(first), eager.Resolve(second)};
    const TN_ObjectEdge edges[] = {{0, name, 3}, {0, "opt", 2}};
    const TN_ObjectSlot slots[] = {{2, 3, "accumulator", 1}};
    const TN_ObjectValue values[] = {{3, "VARIABLE_VALUE", nullptr, handles[0].get()},
                                     {1, "VARIABLE_VALUE", nullptr, handles[1].get()}};
    const TN_Objects objects = {4, edges, 2, slots, 1, values, 2};
    call((scratch / "c").c_str(), &objects, {}, eager.status);
  };
  with_objects("a/b.c", variable, slot, TN_SaveObjects);
  eager.status.RequireOk();
  const Owned<TN_Checkpoint> saved(TN_OpenCheckpoint((scratch / "c").c_str(), eager.status));
  CHECK(TN_CheckpointAt(saved.get(), 2)->name ==
        std::string("a.Sb..c/.OPTIMIZER_SLOT/opt/accumulator/.ATTRIBUTES/VARIABLE_VALUE"));

  const auto new_variable = eager.New({0, 0, 0});
  const auto new_slot = eager.New({0, 0, 0});
  with_objects("other", new_variable, new_slot, TN_RestoreObjects);
  eager.status.CheckFails(TF_NOT_FOUND, {"other/.ATTRIBUTES"});
  with_objects("a/b.c", new_variable, new_slot, TN_RestoreObjects);
  CHECK(eager.Read(new_variable) == Floats{1, -1, 3});
  CHECK(eager.Read(new_slot) == Floats{16, 25, 16});
}

}  // namespace
}  // namespace tenon::testing
