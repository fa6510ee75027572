// Splitting one function into a forward and a backward function.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/autodiff/dependencies.h"
#include "core/autodiff/graph_builder.h"
#include "core/autodiff/job.h"
#include "core/ops/control/gradient_form.h"

namespace tenon::autodiff {

// Where a caller finds a value of the forward function.
struct Saved {
  bool is_argument;  // Or else it is a result.
  int index;
};

// A function that takes the gradients of some forward results and then some forward values, and
// gives the gradients of the forward arguments, flattened.
struct Backward {
  bool gives_gradients() const;

  std::shared_ptr<const Function> function;
  std::vector<int> seeds;  // The results whose gradients it takes, dense.
  std::vector<Saved> saved;
  std::vector<GradientForm> forms;  // One for each forward argument.
};

// A private copy of a function's body, which grows into the forward function.
class BodyGradient {
 public:
  struct Request {
    Bits needed;   // Of the arguments.
    Bits seeded;   // Of the results.
    Bits at_hand;  // The arguments that the backward function can be given at no cost.
    // The arguments that get a dense gradient whatever happens. May be empty.
    Bits dense = {};
  };

  // `arguments` has what may be assumed of each argument.
  BodyGradient(Job& job, const Graph& owner, const FunctionName& function,
               std::span<const TensorFacts> arguments);

  // Adds to the body. It and the lists may grow until MakeForward.
  GraphBuilder& builder() { return builder_; }
  std::vector<Output>& arguments() { return arguments_; }
  std::vector<Output>& results() { return results_; }
  Dependencies dependencies() const;

  // `save` says where the backward function's caller will find a value of the body.
  Backward MakeBackward(const Request& request, FunctionRef<Saved(const Output&)> save);
  // For `save`: an argument or a result that has the value, which is appended if need be.
  Saved SaveAsResult(const Output& value);
  // It names the latest backward function as its own.
  std::shared_ptr<const Function> MakeForward();

 private:
  Job& job_;
  Graph graph_;
  GraphBuilder builder_;
  std::vector<Output> arguments_;
  std::vector<Output> results_;
  std::vector<const Node*> effects_;
  std::string name_;
  std::string forward_name_;
  std::string backward_name_;
};

// A fresh name for a function that is made from another: "<prefix>_f_<n>" for "__inference_f_12".
std::string NewFunctionName(std::string_view prefix, std::string_view original);

// What a function was made for, or else what its caller knows, for each argument.
std::vector<TensorFacts> ArgumentFacts(const Graph& owner, const FunctionName& function,
                                       std::span<const TensorFacts> given);
// The shapes and handle data of an op's inputs from `first` on.
std::vector<TensorFacts> InputFacts(const GradContext& g, int first);
// Throws unless the function takes and gives these dtypes.
void CheckSignature(const Graph& owner, const FunctionName& function, std::span<const Port> inputs,
                    std::span<const Port> outputs);

// Makes a function of the nodes that the results need, and of those that have effects.
std::shared_ptr<const Function> FinishFunction(GraphBuilder& builder, std::string name,
                                               std::span<const Value> arguments,
                                               std::span<const Value> results, Attrs attrs = {});

// Calls the backward function from a builder's graph.
std::vector<Gradient> CallBackward(GraphBuilder& builder, const Backward& backward,
                                   FunctionRef<Value(int result)> seed,
                                   FunctionRef<Value(const Saved&)> saved);

}  // namespace tenon::autodiff
