// A session's variables, optimizers and trainers.

#include "c_api/eager_handles.h"
#include "c_api/handles.h"
#include "c_api/session_handles.h"
#include "core/graph/variable.h"
#include "core/train/eager_optimizer.h"
#include "core/train/trainer.h"
#include "tenon/train.h"

using namespace tenon;
using namespace tenon::c_api;

struct TN_Variables {
  std::vector<std::pair<std::string, Shape>> stored;
  std::vector<TN_VariableInfo> items;
};

struct TN_Optimizer {
  train::EagerOptimizer impl;
};

struct TN_Trainer {
  train::Trainer impl;
  TN_Strings variables = {impl.VariableNames()};
};

namespace {

// The two structures have the same fields.
template <typename To, typename From>
To CopyFields(const From& from) {
  return {static_cast<decltype(To::kind)>(from.kind),
          from.v1,
          from.learning_rate,
          from.weight_decay,
          from.momentum,
          from.epsilon,
          from.initial_accumulator,
          from.rho,
          from.beta1,
          from.beta2,
          from.learning_rate_power,
          from.l1,
          from.l2,
          from.l2_shrinkage,
          from.beta,
          from.nesterov,
          from.centered,
          from.amsgrad};
}

train::OptimizerConfig ConfigOf(const TN_OptimizerConfig* config) {
  const int kind = NotNull(config, "the optimizer's configuration")->kind;
  Require(kind >= TN_OPTIMIZER_SGD && kind <= TN_OPTIMIZER_ADAMW, kind,
          " is not a kind of optimizer");
  return CopyFields<train::OptimizerConfig>(*config);
}

struct OwnedPlan : TN_UpdatePlan {
  explicit OwnedPlan(train::UpdatePlan plan) : TN_UpdatePlan{}, impl(std::move(plan)) {
    for (const auto& slot : impl.slots) all_slots.push_back({slot.name, slot.initial_value});
    for (const auto& step : impl.steps) {
      all_steps.push_back({step.op.c_str(), step.inputs.data(),
                           static_cast<int>(step.inputs.size()), step.outputs.data(),
                           static_cast<int>(step.outputs.size()), step.true_attr, step.type_attr});
    }
    slots = all_slots.data();
    num_slots = static_cast<int>(all_slots.size());
    steps = all_steps.data();
    num_steps = static_cast<int>(all_steps.size());
  }

  train::UpdatePlan impl;
  std::vector<TN_UpdateSlot> all_slots;
  std::vector<TN_UpdateStep> all_steps;
};

train::TrainerConfig ConfigOf(const TN_TrainerConfig* given) {
  const int loss = NotNull(given, "the trainer's configuration")->loss;
  Require(loss >= TN_LOSS_CUSTOM && loss <= TN_LOSS_SPARSE_CATEGORICAL_CROSSENTROPY, loss,
          " is not a kind of loss");
  return {.signature = given->signature != nullptr ? &given->signature->impl : nullptr,
          .output = given->output != nullptr ? given->output : "",
          .loss = {static_cast<train::Loss::Kind>(loss), given->from_logits,
                   given->huber_delta != 0 ? given->huber_delta : 1},
          .custom_loss = Unwrap(given->custom_loss),
          .optimizer = ConfigOf(&given->optimizer),
          .variables = ToStrings(given->variables, given->num_variables, "variables")};
}

train::Trainer& TrainerOf(TN_Trainer* trainer) { return NotNull(trainer, "the trainer")->impl; }

double WithBatch(const TN_Batch* batch, FunctionRef<double(const train::Batch&)> run) {
  const std::vector<std::string> names =
      ToStrings(NotNull(batch, "the batch")->names, batch->count, "inputs");
  std::vector<const Tensor*> values;
  for (const TF_Tensor* value : Array(batch->values, batch->count, "inputs")) {
    values.push_back(&NotNull(value, "an input")->impl);
  }
  return run({names, values, batch->labels != nullptr ? &batch->labels->impl : nullptr});
}

}  // namespace

TN_Variables* TN_SessionVariables(TF_Session* session, TF_Status* status) {
  return Guard(status, [&] {
    NotNull(session, "the session");
    const auto found = train::VariablesOf(*session->impl, session->signatures.model);
    auto variables = std::make_unique<TN_Variables>();
    variables->stored.reserve(found.size());
    for (const train::ModelVariable& each : found) {
      const auto& [name, shape] = variables->stored.emplace_back(each.node->name, each.shape);
      variables->items.push_back({name.c_str(), Wrap(Output{each.node, 0}),
                                  Wrap(each.handle.object<Variable>().dtype()), shape.rank(),
                                  shape.begin(), each.trainable});
    }
    return variables.release();
  });
}

void TN_DeleteVariables(TN_Variables* variables) { delete variables; }

int TN_VariablesCount(const TN_Variables* variables) {
  return variables != nullptr ? static_cast<int>(variables->items.size()) : 0;
}

const TN_VariableInfo* TN_VariablesAt(const TN_Variables* variables, int index) {
  return variables != nullptr ? ItemAt(variables->items, index) : nullptr;
}

TF_Tensor* TN_SessionReadVariable(TF_Session* session, const char* name, TF_Status* status) {
  return Guard(status, [&] {
    return new TF_Tensor(
        train::ReadVariable(*NotNull(session, "the session")->impl, NotNull(name, "the name")));
  });
}

TN_OptimizerConfig TN_DefaultOptimizer(TN_OptimizerKind kind) {
  auto config = CopyFields<TN_OptimizerConfig>(
      train::OptimizerConfig::Default(static_cast<train::OptimizerConfig::Kind>(kind)));
  config.kind = kind;
  return config;
}

TN_UpdatePlan* TN_NewUpdatePlan(const TN_OptimizerConfig* config, TN_UpdateTarget target,
                                bool sparse, TF_Status* status) {
  return Guard(status, [&]() -> TN_UpdatePlan* {
    Require(target >= TN_UPDATE_RESOURCE && target <= TN_UPDATE_EMBEDDING_TABLE,
            static_cast<int>(target), " is not a kind of target");
    return new OwnedPlan(
        train::PlanUpdate(ConfigOf(config), static_cast<train::UpdateTarget>(target), sparse));
  });
}

void TN_DeleteUpdatePlan(TN_UpdatePlan* plan) { delete static_cast<OwnedPlan*>(plan); }

TN_Optimizer* TN_NewOptimizer(TFE_Context* context, const TN_OptimizerConfig* config,
                              TF_Status* status) {
  return Guard(status, [&] {
    return new TN_Optimizer{{NotNull(context, "the context")->impl, ConfigOf(config)}};
  });
}

void TN_DeleteOptimizer(TN_Optimizer* optimizer) { delete optimizer; }

void TN_OptimizerSetLearningRate(TN_Optimizer* optimizer, double learning_rate, TF_Status* status) {
  Guard(status, [&] { NotNull(optimizer, "the optimizer")->impl.SetLearningRate(learning_rate); });
}

void TN_OptimizerApply(TN_Optimizer* optimizer, TFE_TensorHandle* const* variables,
                       const TN_EagerGradient* gradients, int count, TF_Status* status) {
  Guard(status, [&] {
    Array(variables, count, "variables");
    std::vector<train::EagerOptimizer::Update> updates;
    for (const TN_EagerGradient& gradient : Array(gradients, count, "gradients")) {
      const TFE_TensorHandle* variable = NotNull(variables[&gradient - gradients], "a variable");
      if (gradient.values == nullptr) continue;
      updates.push_back({&variable->impl, &gradient.values->impl,
                         gradient.indices != nullptr ? &gradient.indices->impl : nullptr});
    }
    NotNull(optimizer, "the optimizer")->impl.Apply(updates);
  });
}

TFE_TensorHandle* TN_OptimizerSteps(TN_Optimizer* optimizer, TF_Status* status) {
  return Guard(status, [&] {
    return new TFE_TensorHandle(eager::Handle(NotNull(optimizer, "the optimizer")->impl.steps()));
  });
}

TFE_TensorHandle* TN_OptimizerSlot(TN_Optimizer* optimizer, TFE_TensorHandle* variable,
                                   const char* name, TF_Status* status) {
  return Guard(status, [&] {
    const Tensor& handle = NotNull(variable, "the variable")->impl.tensor;
    return new TFE_TensorHandle(eager::Handle(
        NotNull(optimizer, "the optimizer")->impl.Slot(handle, NotNull(name, "the name"))));
  });
}

TN_Trainer* TN_NewTrainer(TF_Session* session, const TN_TrainerConfig* config, TF_Status* status) {
  return Guard(status, [&] {
    NotNull(session, "the session");
    return new TN_Trainer{{*session->impl, session->signatures.model, ConfigOf(config)}};
  });
}

void TN_DeleteTrainer(TN_Trainer* trainer) { delete trainer; }

const TN_Strings* TN_TrainerVariables(const TN_Trainer* trainer) {
  return trainer != nullptr ? &trainer->variables : nullptr;
}

int64_t TN_TrainerSteps(const TN_Trainer* trainer) {
  return trainer != nullptr ? trainer->impl.steps() : 0;
}

void TN_TrainerSetLearningRate(TN_Trainer* trainer, double learning_rate, TF_Status* status) {
  Guard(status, [&] { TrainerOf(trainer).SetLearningRate(learning_rate); });
}

double TN_TrainerStep(TN_Trainer* trainer, const TN_Batch* batch, TF_Status* status) {
  return Guard(status, [&] {
    return WithBatch(batch,
                     [&](const train::Batch& each) { return TrainerOf(trainer).Step(each); });
  });
}

double TN_TrainerLoss(TN_Trainer* trainer, const TN_RunOptions* options, const TN_Batch* batch,
                      TF_Status* status) {
  return Guard(status, [&] {
    return WithBatch(batch, [&](const train::Batch& each) {
      return TrainerOf(trainer).LossOf(each, options != nullptr ? options->impl : RunOptions());
    });
  });
}

TN_Strings* TN_TrainerCheckpoint(TN_Trainer* trainer, const char* directory, int max_to_keep,
                                 TF_Status* status) {
  return Guard(status, [&] {
    return new TN_Strings{
        {TrainerOf(trainer).Checkpoint(NotNull(directory, "the directory"), max_to_keep)}};
  });
}

void TN_TrainerRestore(TN_Trainer* trainer, const char* path, TF_Status* status) {
  Guard(status, [&] { TrainerOf(trainer).Restore(NotNull(path, "the path")); });
}

void TN_TrainerSave(TN_Trainer* trainer, const char* directory, TF_Status* status) {
  Guard(status, [&] { TrainerOf(trainer).Save(NotNull(directory, "the directory")); });
}
