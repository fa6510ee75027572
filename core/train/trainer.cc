#include "core/train/trainer.h"

#include <algorithm>
#include <chrono>

#include "core/base/fork.h"
#include "core/graph/variable.h"
#include "core/io/checkpoint_state.h"
#include "core/io/durable.h"
#include "core/io/model_origin.h"
#include "core/io/saveable.h"
#include "core/io/saved_model_writer.h"
#include "core/ops/op.h"

namespace tenon::train {
namespace {

constexpr const char* kStepsKey = ".TRAINER/steps";

template <typename Range, typename Name>
std::string Listed(const Range& items, const Name& name_of) {
  std::string text;
  for (const auto& item : items) text += StrCat(text.empty() ? "'" : ", '", name_of(item), "'");
  return text.empty() ? "none" : text;
}

Output OutputToTrain(const TrainerConfig& config) {
  if (config.loss.kind == Loss::Kind::kCustom) {
    Require(config.custom_loss.node != nullptr, "no loss was chosen");
    return config.custom_loss;
  }
  Require(config.signature != nullptr, "a built-in loss needs a signature");
  const std::span<const SignatureTensor> outputs = config.signature->outputs();
  const auto found = config.output.empty() && outputs.size() == 1
                         ? outputs.begin()
                         : std::ranges::find(outputs, config.output, &SignatureTensor::name);
  Require(
      found != outputs.end(), "signature '", config.signature->key(), "' ",
      config.output.empty() ? "needs one output chosen" : "has no output '" + config.output + "'",
      "; its outputs are ", Listed(outputs, [](const auto& each) { return each.name; }));
  Require(found->output.node != nullptr, "the graph has no tensor '", found->tensor_name, "'");
  return found->output;
}

std::vector<const ModelVariable*> Choose(std::span<const ModelVariable> variables,
                                         std::span<const std::string> names) {
  const auto name_of = [](const ModelVariable& each) { return std::string_view(each.node->name); };
  std::vector<const ModelVariable*> chosen;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(variables, ParseTensorName(name).node, name_of);
    if (found == variables.end()) {
      Fail(Code::kNotFound, "the model has no variable '", name, "'; it has ",
           Listed(variables, name_of));
    }
    Require(std::ranges::find(chosen, &*found) == chosen.end(), "'", name, "' is listed twice");
    chosen.push_back(&*found);
  }
  for (const ModelVariable& variable : variables) {
    if (names.empty() && variable.trainable) chosen.push_back(&variable);
  }
  return chosen;
}

const OptimizerConfig& Validated(const OptimizerConfig& config) {
  config.Validate();
  return config;
}

Tensor CastLabels(const Tensor& labels, DType dtype) {
  if (labels.dtype() == dtype) return labels.View();
  Require(Contains(kReals | Types(DType::kBool), labels.dtype()), "labels must be numbers, not ",
          labels.dtype());
  return CallOp1("Cast", {labels}, {{"DstT", dtype}});
}

double Now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

// In the graph's order, whatever the caller's, so that all steps share one program.
class Trainer::Feeds {
 public:
  void Add(const Output& output, Tensor value) {
    const auto [position, is_new] =
        values_.try_emplace({output.node->id, output.index}, output, Tensor());
    Require(is_new || Identical(position->second.second, value), output, " is given twice");
    position->second.second = std::move(value);
  }

  Tensor Run(Session& session, const Output& fetch, std::span<Node* const> targets,
             const RunOptions& options) const {
    std::vector<Output> outputs;
    std::vector<const Tensor*> values;
    for (const auto& [order, feed] : values_) {
      outputs.push_back(feed.first);
      values.push_back(&feed.second);
    }
    Tensor result;
    session.Run({outputs, {&fetch, 1}, targets}, values, {&result, 1}, options);
    return result;
  }

 private:
  std::map<std::pair<int, int>, std::pair<Output, Tensor>> values_;
};

Trainer::Trainer(Session& session, const SavedModel& model, const TrainerConfig& config)
    : session_(session),
      model_(model),
      loss_(config.loss),
      variables_(VariablesOf(session, model)),
      graph_(*session.graph(), OutputToTrain(config), config.loss, Validated(config.optimizer),
             Choose(variables_, config.variables), config.variables.empty()),
      state_(MutableTablesOf(session)),
      optimizer_(config.optimizer) {
  if (config.signature != nullptr) {
    inputs_.assign(config.signature->inputs().begin(), config.signature->inputs().end());
  }
  for (const ModelVariable& each : variables_) state_.push_back({each.node->name, each.handle});
  for (const auto& [node, variable, plan] : graph_.slots) {
    const Tensor handle = session.HandleOf(*node);
    auto& slot = handle.object<Variable>();
    slot.Assign(Filled(slot.dtype(), variable->shape, plan.initial_value));
    slots_.push_back({StrCat(variable->node->name, "/.OPTIMIZER_SLOT/", plan.name), handle});
  }
  state_.insert(state_.end(), slots_.begin(), slots_.end());
}

// Their nodes stay in the graph, but the slots need not hold memory.
Trainer::~Trainer() {
  for (const NamedResource& slot : slots_) slot.handle.object<Variable>().Assign({});
}

std::vector<std::string> Trainer::VariableNames() const {
  std::vector<std::string> names;
  for (const ModelVariable* variable : graph_.trained) names.push_back(variable->node->name);
  return names;
}

void Trainer::SetLearningRate(double learning_rate) {
  const std::lock_guard lock(mutex_);
  OptimizerConfig changed = optimizer_;
  changed.learning_rate = learning_rate;
  optimizer_ = Validated(changed);
}

Trainer::Feeds Trainer::FeedsOf(const Batch& batch) {
  Feeds feeds;
  for (size_t i = 0; i < batch.names.size(); ++i) {
    const std::string& name = batch.names[i];
    const auto input = std::ranges::find(inputs_, name, &SignatureTensor::name);
    Output output = input != inputs_.end() ? input->output : Output();
    if (output.node == nullptr) {
      const Graph& graph = *session_.graph();
      const std::shared_lock lock(graph.mutex());
      Require(graph.FindNode(ParseTensorName(name).node) != nullptr, "'", name,
              "' is neither an input nor a tensor of the graph; the inputs are ",
              Listed(inputs_, [](const auto& each) { return each.name; }));
      output = graph.FindOutput(name);
    }
    Require(batch.values[i]->dtype() == output.dtype(), "input '", name, "' must be ",
            output.dtype(), ", but got ", *batch.values[i]);
    feeds.Add(graph_.InTraining(output), batch.values[i]->View());
  }
  if (loss_.kind == Loss::Kind::kCustom) {
    Require(batch.labels == nullptr, "a custom loss takes its labels among the inputs");
  } else {
    Require(batch.labels != nullptr, "the batch has no labels");
    feeds.Add(graph_.labels, CastLabels(*batch.labels, graph_.labels.dtype()));
    loss_.CheckLabels(graph_.static_output_shape, batch.labels->shape());
  }
  return feeds;
}

double Trainer::Run(const Feeds& feeds, const Batch& batch, std::span<Node* const> targets,
                    const RunOptions& options) try {
  return feeds.Run(session_, graph_.loss, targets, options).scalar<double>();
} catch (const Error& error) {
  // If the labels are to blame, this says so better than the op that failed.
  if (error.code() == Code::kInvalidArgument && batch.labels != nullptr) {
    const Tensor dims = feeds.Run(session_, graph_.output_shape, {}, {.once = true});
    loss_.CheckLabels(Shape(dims.values<Dim>()), batch.labels->shape());
  }
  throw;
}

double Trainer::Step(const Batch& batch) {
  Feeds feeds = FeedsOf(batch);
  const ForkShield shield;
  const std::lock_guard lock(mutex_);
  for (const auto& [key, placeholder] : graph_.scalars) {
    feeds.Add(placeholder, optimizer_.Scalar(key.first, key.second, steps_ + 1).value());
  }
  const double loss = Run(feeds, batch, {&graph_.update, 1}, {});
  ++steps_;
  return loss;
}

double Trainer::LossOf(const Batch& batch, const RunOptions& options) {
  return Run(FeedsOf(batch), batch, {}, options);
}

std::string Trainer::Checkpoint(const std::string& directory, int max_to_keep) {
  Require(max_to_keep >= 0, "max_to_keep is negative: ", max_to_keep);
  const ForkShield shield;
  const std::lock_guard lock(mutex_);
  session_.RequireOpen();
  EnsureDirectory(directory, /*parents=*/true);
  const double now = Now();
  CheckpointState before = ResumeCheckpointState(directory, now);
  const Tensor steps = Tensor::Scalar(steps_.load());
  std::vector<TensorToSave> items = {{kStepsKey, &steps}};
  for (const NamedResource& each : state_) items.push_back({each.name, &each.handle});
  std::string prefix = JoinPath(directory, StrCat("ckpt-", steps_.load()));
  SaveCheckpoint(prefix, items, {.global_step = steps_.load()});
  RecordCheckpoint(std::move(before), prefix, now, {.max_to_keep = max_to_keep});
  return prefix;
}

void Trainer::Restore(const std::string& path) {
  const std::optional<std::string> prefix =
      IsDirectory(path) && !CheckpointExists(path) ? LatestCheckpoint(path) : path;
  if (!prefix) Fail(Code::kNotFound, "the directory '", path, "' has no checkpoint");
  const ForkShield shield;
  const std::lock_guard lock(mutex_);
  session_.RequireOpen();
  const auto reader = std::make_shared<CheckpointReader>(*prefix);
  const int64_t steps = reader->Read({kStepsKey, DType::kInt64}).ToInt();
  std::vector<RestoreTarget> targets;
  for (const NamedResource& each : state_) targets.push_back({each.name, each.handle});
  PreparedRestore(reader, targets).Commit();
  steps_ = steps;
}

void Trainer::Save(const std::string& directory) {
  if (model_.origin != nullptr && model_.origin->saver().save_tensor_name().empty()) {
    Fail(Code::kFailedPrecondition, "the model has no saver, so its weights cannot be written");
  }
  const ForkShield shield;
  const std::lock_guard lock(mutex_);
  SaveAgain(session_, model_, directory);
}

}  // namespace tenon::train
