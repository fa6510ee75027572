#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/io/signature_runner.h"
#include "core/train/training_graph.h"

namespace tenon::train {

struct TrainerConfig {
  const SignatureRunner* signature = nullptr;
  std::string output;  // Empty if the signature has only one.
  Loss loss;
  Output custom_loss;
  OptimizerConfig optimizer;
  std::vector<std::string> variables;  // None stands for all that can be trained.
};

struct Batch {
  std::span<const std::string> names;  // Inputs of the signature, or else tensors of the graph.
  std::span<const Tensor* const> values;
  const Tensor* labels = nullptr;
};

// Trains a session's variables in place, while others may run it. Safe to use from many threads.
// The session and the model must outlive it.
class Trainer {
 public:
  Trainer(Session& session, const SavedModel& model, const TrainerConfig& config);
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  ~Trainer();

  std::vector<std::string> VariableNames() const;
  int64_t steps() const { return steps_; }
  void SetLearningRate(double learning_rate);

  // The loss before the update.
  double Step(const Batch& batch);
  double LossOf(const Batch& batch, const RunOptions& options);

  // Returns the prefix.
  std::string Checkpoint(const std::string& directory, int max_to_keep);
  // From a prefix, or from a directory's latest checkpoint.
  void Restore(const std::string& path);
  void Save(const std::string& directory);

 private:
  class Feeds;

  Feeds FeedsOf(const Batch& batch);
  double Run(const Feeds& feeds, const Batch& batch, std::span<Node* const> targets,
             const RunOptions& options);

  Session& session_;
  const SavedModel& model_;
  const Loss loss_;
  std::vector<SignatureTensor> inputs_;
  const std::vector<ModelVariable> variables_;
  const TrainingGraph graph_;
  std::vector<NamedResource> slots_;
  std::vector<NamedResource> state_;  // All that a checkpoint holds.

  std::mutex mutex_;
  OptimizerConfig optimizer_;
  std::atomic<int64_t> steps_ = 0;
};

}  // namespace tenon::train
