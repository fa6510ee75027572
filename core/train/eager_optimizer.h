#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "core/eager/context.h"
#include "core/train/update_plan.h"

namespace tenon::train {

// Updates eager variables, and keeps their slots. Safe to use from many threads.
class EagerOptimizer {
 public:
  struct Update {
    const eager::Handle* variable;
    const eager::Handle* grad;
    const eager::Handle* indices = nullptr;  // If it is sparse.
  };

  EagerOptimizer(std::shared_ptr<eager::Context> context, const OptimizerConfig& config);

  void SetLearningRate(double learning_rate);
  // Checks every update before it makes the first.
  void Apply(std::span<const Update> updates);

  // Handles to its own variables.
  const Tensor& steps() const { return steps_; }
  Tensor Slot(const Tensor& variable, std::string_view name);

 private:
  using Values = std::map<std::string, eager::Handle>;

  const Values& SlotsOf(const Tensor& variable);

  const std::shared_ptr<eager::Context> context_;
  std::mutex mutex_;
  OptimizerConfig config_;
  const UpdatePlan dense_;
  const UpdatePlan sparse_;
  const Tensor steps_;
  std::map<std::weak_ptr<Object>, Values, std::owner_less<>> slots_;
};

}  // namespace tenon::train
