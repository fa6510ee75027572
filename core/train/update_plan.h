// Optimizers, as lists of TensorFlow's ops that eager contexts and graphs both follow.
// tenon/train.h describes the fields, and the names that values go by.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/function_ref.h"
#include "core/graph/attrs.h"

namespace tenon::train {

struct OptimizerConfig {
  enum class Kind : uint8_t { kSgd, kMomentum, kAdagrad, kRmsProp, kFtrl, kAdam, kAdamW };

  static OptimizerConfig Default(Kind kind);
  void Validate() const;
  // The scalar of that name during step number `step`, which counts from 1. Nothing if the name is
  // not a scalar's.
  std::optional<Tensor> Scalar(std::string_view name, DType dtype, int64_t step) const;
  // Whether that scalar can change between steps.
  static bool Varies(std::string_view name);

  Kind kind = Kind::kSgd;
  bool v1 = false;
  double learning_rate = 0.001;
  double weight_decay = 0;
  double momentum = 0;
  double epsilon = 1e-7;
  double initial_accumulator = 0.1;
  double rho = 0.9;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double learning_rate_power = -0.5;
  double l1 = 0;
  double l2 = 0;
  double l2_shrinkage = 0;
  double beta = 0;
  bool nesterov = false;
  bool centered = false;
  bool amsgrad = false;
};

enum class UpdateTarget : uint8_t { kResource, kReference, kEmbeddingTable };

struct UpdatePlan {
  struct Slot {
    const char* name;
    double initial_value;
  };
  struct Step {
    std::string op;
    std::vector<const char*> inputs;
    std::vector<const char*> outputs = {};
    const char* true_attr = nullptr;
    const char* type_attr = nullptr;

    Attrs AttrsFor(DType dtype) const;
  };

  // `values` has those that the caller knows, and `scalar` gives any other.
  template <typename Value, typename Scalar, typename Run>
  void Follow(std::map<std::string, Value> values, const Scalar& scalar, const Run& run) const {
    for (const Step& step : steps) {
      std::vector<Value> inputs;
      for (const char* name : step.inputs) {
        inputs.push_back(values.contains(name) ? values.at(name) : scalar(name));
      }
      const std::vector<Value> outputs = run(step, inputs);
      for (size_t i = 0; i < step.outputs.size(); ++i) values[step.outputs[i]] = outputs[i];
    }
  }

  std::vector<Slot> slots;
  std::vector<Step> steps;
};

UpdatePlan PlanUpdate(const OptimizerConfig& config, UpdateTarget target, bool sparse);

// A slot's first value.
Tensor Filled(DType dtype, const Shape& shape, double value);

}  // namespace tenon::train
