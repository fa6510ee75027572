#include "core/autodiff/tape_calls.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "core/autodiff/call_gradients.h"
#include "core/autodiff/function_cache.h"
#include "core/base/small_array.h"

namespace tenon::autodiff {
namespace {

// A CallDerivative, ready to run.
struct CallPlan {
  std::shared_ptr<const CallDerivative> derivative;
  std::shared_ptr<eager::Callable> forward;
  std::shared_ptr<eager::Callable> first_order;
  std::shared_ptr<eager::Callable> higher_order;
};

// What lives as long as a Callable.
struct CallPlans {
  std::vector<TensorFacts> declared;
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const CallPlan>> plans;
};

std::shared_ptr<CallPlans> PlansOf(eager::Callable& callable) {
  return std::static_pointer_cast<CallPlans>(callable.Attachment([&]() -> std::shared_ptr<void> {
    auto plans = std::make_shared<CallPlans>();
    const std::vector<TensorFacts> unknown(callable.signature().inputs.size());
    plans->declared = ArgumentFacts(callable.graph(), callable.function(), unknown);
    return plans;
  }));
}

// A function may be called with other shapes than it was made for. Assuming the shapes of the
// tensors at hand instead would build a gradient for each batch size.
TensorFacts FactsForCall(const TensorFacts& declared, const Tensor& given) {
  TensorFacts facts = declared;
  if (!declared.shape.IsCompatibleWith(given.shape())) facts.shape = Shape::UnknownRank();
  const VariableType type = TypeOfVariable(given);
  if (type.dtype == DType::kInvalid) return facts;
  if (declared.handle.empty()) {
    facts.handle = {{type.dtype, type.shape}};
  } else if (!declared.handle[0].shape.IsCompatibleWith(type.shape)) {
    facts.handle = {{type.dtype, Shape::UnknownRank()}};
  }
  return facts;
}

std::shared_ptr<eager::Callable> Prepare(const eager::Callable& original,
                                         const std::shared_ptr<const Function>& function) {
  FunctionLibrary library = function->callees();
  library.emplace(function->name(), function);
  return std::make_shared<eager::Callable>(original.context(), std::move(library),
                                           FunctionName{function->name(), {}});
}

std::shared_ptr<const CallPlan> PlanFor(std::span<const std::shared_ptr<Tape>> tapes,
                                        eager::Callable& callable, eager::Inputs inputs) {
  const std::shared_ptr<CallPlans> plans = PlansOf(callable);
  CallRequest request;
  request.higher_order = tapes.size() > 1 || tapes[0]->is_persistent();
  request.arguments.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    request.needed.push_back(
        std::ranges::any_of(tapes, [&](const auto& tape) { return tape->Tracks(*inputs[i]); }));
    request.arguments.push_back(FactsForCall(plans->declared[i], inputs[i]->tensor));
  }
  std::string key = StrCat(request.higher_order, KeyOf(request.needed), KeyOf(request.arguments));
  {
    const std::lock_guard lock(plans->mutex);
    if (const auto found = plans->plans.find(key); found != plans->plans.end())
      return found->second;
  }

  for (const Port& port : callable.signature().outputs) {
    request.seeded.push_back(IsDifferentiable(port.dtype));
  }
  Job job;
  auto plan = std::make_shared<CallPlan>();
  plan->derivative = DifferentiateCall(job, callable.graph(), callable.function(), request);
  plan->forward = Prepare(callable, plan->derivative->forward);
  plan->first_order = Prepare(callable, plan->derivative->first_order.function);
  if (const std::optional<Backward>& higher = plan->derivative->higher_order) {
    plan->higher_order = Prepare(callable, higher->function);
  }
  const std::lock_guard lock(plans->mutex);
  return plans->plans.emplace(std::move(key), std::move(plan)).first->second;
}

// One run of a forward function, with what its gradient needs.
class RecordedCall {
 public:
  RecordedCall(std::shared_ptr<const CallPlan> plan, eager::Inputs inputs,
               std::vector<eager::Handle> results)
      : plan_(std::move(plan)), arguments_(inputs.size()), results_(std::move(results)) {
    const CallDerivative& derivative = *plan_->derivative;
    std::vector<bool> is_saved(results_.size());
    const auto keep_for = [&](const Backward& backward) {
      for (const auto [is_argument, i] : backward.saved) {
        if (is_argument) {
          arguments_[i] = *inputs[i];
        } else {
          is_saved[i] = true;
        }
      }
    };
    keep_for(derivative.first_order);
    if (derivative.higher_order) keep_for(*derivative.higher_order);
    // The others serve only to make zeros, for which a plain tensor's layout is enough.
    for (size_t i = 0; i < results_.size(); ++i) {
      if (!is_saved[i] && IsPlain(results_[i].tensor.dtype())) results_[i].tensor.DropData();
    }
  }

  void operator()(EagerBuilder& builder, std::span<GradContext::Input> inputs,
                  std::span<GradContext::Output> outputs) const {
    const CallDerivative& derivative = *plan_->derivative;
    const size_t num_results = derivative.handed_back.size();
    const bool is_higher = std::ranges::any_of(
        outputs.subspan(num_results),
        [](const GradContext::Output& output) { return static_cast<bool>(output.gradient); });
    std::vector<Gradient> gradients =
        is_higher ? Run(builder, *derivative.higher_order, *plan_->higher_order, outputs)
                  : Run(builder, derivative.first_order, *plan_->first_order, outputs);
    for (size_t i = 0; i < num_results; ++i) {
      const int argument = derivative.handed_back[i];
      if (argument < 0) continue;
      gradients[argument] = Accumulate(std::array{gradients[argument], outputs[i].gradient});
    }
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i].gradient = std::move(gradients[i]);
  }

 private:
  std::vector<Gradient> Run(EagerBuilder& builder, const Backward& backward,
                            eager::Callable& callable,
                            std::span<const GradContext::Output> outputs) const {
    if (!backward.gives_gradients()) return std::vector<Gradient>(backward.forms.size());
    Values seeds;
    std::vector<const eager::Handle*> inputs;
    for (const int i : backward.seeds) {
      const Gradient& gradient = outputs[i].gradient;
      seeds.push_back(gradient ? Densify(gradient) : ZerosLike(builder.Wrap(results_[i])));
      inputs.push_back(&EagerBuilder::HandleOf(seeds.back()));
    }
    for (const auto [is_argument, i] : backward.saved) {
      inputs.push_back(is_argument ? &arguments_[i] : &results_[i]);
    }
    SmallArray<eager::Handle> results(callable.signature().outputs.size());
    callable.Execute(inputs, results);
    Values flat;
    flat.reserve(results.size());
    for (eager::Handle& result : results) flat.push_back(builder.Wrap(std::move(result)));
    return Unflatten(backward.forms, flat);
  }

  std::shared_ptr<const CallPlan> plan_;
  std::vector<eager::Handle> arguments_;
  std::vector<eager::Handle> results_;
};

void RecordOn(std::span<const std::shared_ptr<Tape>> tapes, Backprop backprop, eager::Inputs inputs,
              std::span<const eager::Handle> outputs) {
  const auto shared = std::make_shared<const Backprop>(std::move(backprop));
  for (const auto& tape : tapes) tape->Record(shared, inputs, outputs);
}

}  // namespace

bool RunRecorded(std::span<const std::shared_ptr<Tape>> tapes, eager::Callable& callable,
                 eager::Inputs inputs, std::span<eager::Handle> outputs,
                 const RunOptions& options) {
  const auto is_differentiable = [](const Port& port) { return IsDifferentiable(port.dtype); };
  if (std::ranges::none_of(callable.signature().outputs, is_differentiable)) return false;
  std::shared_ptr<const CallPlan> plan;
  try {
    plan = PlanFor(tapes, callable, inputs);
  } catch (const Error& error) {
    if (error.code() == Code::kCancelled) throw;
    callable.Run(inputs, outputs, options);
    RecordOn(tapes, [error](auto&&...) { throw error; }, inputs, outputs);
    return true;
  }

  std::vector<eager::Handle> results(plan->forward->signature().outputs.size());
  plan->forward->Run(inputs, results, options);
  std::copy_n(results.begin(), outputs.size(), outputs.begin());
  // Intermediate values are tracked only where a tape may see them used.
  const auto tracked = plan->higher_order != nullptr ? std::span(results) : outputs;
  RecordOn(tapes, RecordedCall(plan, inputs, results), inputs, tracked);
  return true;
}

}  // namespace tenon::autodiff
