#include "core/train/eager_optimizer.h"

#include "core/base/fork.h"
#include "core/device/residence.h"
#include "core/eager/recorder.h"
#include "core/graph/variable.h"

namespace tenon::train {
namespace {

Tensor NewVariable(std::string name, Tensor value) {
  auto variable = std::make_shared<Variable>(std::move(name), value.dtype());
  variable->Assign(std::move(value));
  return Tensor::Holding(DType::kResource, std::move(variable));
}

Shape ShapeOf(const Variable& variable) {
  Shape shape;
  const device::VariableAccess direct(device::VariableAccess::kDirect);
  variable.Inspect([&](const Tensor& value) { shape = value.shape(); });
  return shape;
}

void CheckUpdate(const EagerOptimizer::Update& update) {
  const auto& variable = update.variable->tensor.object<Variable>();
  const Tensor& grad = update.grad->tensor;
  Shape expected = ShapeOf(variable);
  if (update.indices != nullptr) {
    const Tensor& indices = update.indices->tensor;
    Require(expected.rank() > 0 && indices.rank() == 1 && Contains(kIndices, indices.dtype()),
            "variable '", variable.name(), "' of shape ", expected, " cannot take the indices ",
            indices);
    for (const int64_t row : indices.ToInts()) {
      Require(row >= 0 && row < expected[0], "variable '", variable.name(), "' has no row ", row);
    }
    expected[0] = indices.size();
  }
  Require(grad.dtype() == variable.dtype() && grad.shape() == expected, "variable '",
          variable.name(), "' needs a gradient of ", variable.dtype(), expected, ", but got ",
          grad);
  Filled(variable.dtype(), {}, 0);
}

class Unrecorded {
 public:
  Unrecorded() : recorder_(eager::SetThreadRecorder(nullptr)) {}
  Unrecorded(const Unrecorded&) = delete;
  Unrecorded& operator=(const Unrecorded&) = delete;
  ~Unrecorded() { eager::SetThreadRecorder(recorder_); }

 private:
  eager::Recorder* recorder_;
};

}  // namespace

EagerOptimizer::EagerOptimizer(std::shared_ptr<eager::Context> context,
                               const OptimizerConfig& config)
    : context_(std::move(context)),
      config_(config),
      dense_(PlanUpdate(config, UpdateTarget::kResource, /*sparse=*/false)),
      sparse_(PlanUpdate(config, UpdateTarget::kResource, /*sparse=*/true)),
      steps_(NewVariable("steps", Tensor::Scalar(int64_t{0}))) {
  config.Validate();
}

void EagerOptimizer::SetLearningRate(double learning_rate) {
  const std::lock_guard lock(mutex_);
  OptimizerConfig changed = config_;
  changed.learning_rate = learning_rate;
  changed.Validate();
  config_ = changed;
}

const EagerOptimizer::Values& EagerOptimizer::SlotsOf(const Tensor& handle) {
  const auto& variable = handle.object<Variable>();
  const ObjectRef& owner = *handle.data<ObjectRef>();
  if (const auto found = slots_.find(owner); found != slots_.end()) return found->second;
  std::erase_if(slots_, [](const auto& each) { return each.first.expired(); });
  Values slots;
  for (const auto& [name, initial_value] : dense_.slots) {
    slots[name] =
        eager::Handle(NewVariable(StrCat(variable.name(), "/", name),
                                  Filled(variable.dtype(), ShapeOf(variable), initial_value)));
  }
  return slots_[owner] = std::move(slots);
}

Tensor EagerOptimizer::Slot(const Tensor& variable, std::string_view name) {
  const ForkShield shield;
  const std::lock_guard lock(mutex_);
  const Values& slots = SlotsOf(variable);
  const auto found = slots.find(std::string(name));
  if (found == slots.end()) Fail(Code::kNotFound, "the optimizer has no slot named '", name, "'");
  return found->second.tensor;
}

void EagerOptimizer::Apply(std::span<const Update> updates) {
  const ForkShield shield;
  const std::lock_guard lock(mutex_);
  const Unrecorded unrecorded;
  for (const Update& update : updates) {
    CheckUpdate(update);
    SlotsOf(update.variable->tensor);
  }
  auto& steps = steps_.object<Variable>();
  const int64_t step = steps.Read().ToInt() + 1;
  for (const Update& update : updates) {
    const auto& variable = update.variable->tensor.object<Variable>();
    Values values = SlotsOf(update.variable->tensor);
    values["var"] = *update.variable;
    values["grad"] = *update.grad;
    if (update.indices != nullptr) {
      values["indices"] = *update.indices;
      values["rows"] = eager::Handle(Tensor::Scalar(ShapeOf(variable)[0]));
    }
    const auto scalar = [&](const char* name) {
      return eager::Handle(config_.Scalar(name, variable.dtype(), step).value());
    };
    const auto run = [&](const UpdatePlan::Step& each, const std::vector<eager::Handle>& inputs) {
      std::vector<const eager::Handle*> pointers;
      for (const eager::Handle& input : inputs) pointers.push_back(&input);
      return context_->Execute(each.op, each.AttrsFor(variable.dtype()), pointers);
    };
    (update.indices != nullptr ? sparse_ : dense_).Follow(std::move(values), scalar, run);
  }
  steps.Assign(Tensor::Scalar(step));
}

}  // namespace tenon::train
