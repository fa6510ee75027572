// The nodes that train a model: its loss, the gradients and the updates.
#pragma once

#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/train/losses.h"
#include "core/train/model_variables.h"
#include "core/train/update_plan.h"

namespace tenon::train {

struct TrainingGraph {
  struct Slot {
    Node* node;
    const ModelVariable* variable;
    UpdatePlan::Slot plan;
  };

  // `output` is what the loss is of, or for a custom loss the loss itself. With
  // `skips_unconnected`, variables that the loss has no gradient for are left out, rather than
  // refused. Takes the graph's lock, and changes no node that was there.
  TrainingGraph(Graph& graph, const Output& output, const Loss& loss_kind,
                const OptimizerConfig& optimizer, std::span<const ModelVariable* const> candidates,
                bool skips_unconnected);

  // What stands for one of the model's tensors during training.
  Output InTraining(const Output& original) const;

  std::vector<const ModelVariable*> trained;
  std::vector<Slot> slots;
  std::map<const Node*, Node*> copies;
  Output labels;        // Not for a custom loss.
  Output output_shape;  // Likewise.
  Shape static_output_shape;
  Output loss;  // A float64 scalar.
  Node* update = nullptr;
  // Placeholders for the optimizer's scalars that vary, by name and dtype.
  std::map<std::pair<std::string, DType>, Output> scalars;
};

}  // namespace tenon::train
