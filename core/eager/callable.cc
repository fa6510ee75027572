#include "core/eager/callable.h"

#include <map>
#include <mutex>

#include "core/base/fork.h"
#include "core/base/memory_budget.h"
#include "core/base/parallel.h"
#include "core/base/small_array.h"
#include "core/eager/context.h"
#include "core/eager/recorder.h"
#include "core/graph/confinement.h"
#include "core/graph/fed_paths.h"
#include "core/session/runner.h"

namespace tenon::eager {
namespace {

void CheckArguments(const TypedOp& signature, Inputs inputs, std::span<Handle> outputs) {
  Require(inputs.size() == signature.inputs.size(), "function '", signature.name, "' takes ",
          signature.inputs.size(), " inputs, but got ", inputs.size());
  Require(outputs.size() == signature.outputs.size(), "function '", signature.name, "' gives ",
          signature.outputs.size(), " outputs, but there is room for ", outputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i]->tensor.dtype() == signature.inputs[i].dtype) continue;
    Fail(Code::kInvalidArgument, "input '", OpContext(signature).InputName(i), "' of function '",
         signature.name, "' must be ", signature.inputs[i].dtype, ", but is ", inputs[i]->tensor);
  }
}

}  // namespace

// The graph gets a placeholder for each argument and one node that calls the function, which
// lowering inlines.
struct Callable::State {
  State(std::shared_ptr<Context> context, FunctionName function)
      : context(std::move(context)), function(std::move(function)), graph(this->context->ops()) {}
  ~State() {
    const ForkShield shield;  // The functions of the C API that delete have none.
    if (!scope.empty()) context->kernel_state().ReleaseScope(scope);
  }

  void AddNodes();
  std::shared_ptr<Runner> CurrentRunner();

  const std::shared_ptr<Context> context;
  const FunctionName function;
  Graph graph;
  std::shared_ptr<const TypedOp> signature;
  std::shared_ptr<MemoryBudget> budget;  // That of a model whose function it is, or calls.

  std::mutex mutex;
  std::string scope;
  Node* call = nullptr;
  // By the device that calls prefer. A placement outlives its runners.
  struct Placed {
    device::Placement placement;
    std::shared_ptr<Runner> runner;
  };
  std::map<int, Placed> runners;
  uint64_t generation = 0;

  std::mutex attachment_mutex;
  std::shared_ptr<void> attachment;
};

void Callable::State::AddNodes() {
  const auto body = Instantiate(graph, function);
  if (scope.empty()) scope = context->kernel_state().ClaimScope(function.name);
  const std::lock_guard lock(graph.mutex());
  graph.RemoveNodesFrom(0);  // Those of an attempt that failed.
  Node* node = graph.AddNode(scope, signature);
  std::vector<Output> arguments;
  for (const Output& argument : body->arguments) {
    const std::vector<OutputHint>& hints = argument.node->hints;
    const Attrs attrs = {{"dtype", argument.dtype()},
                         {"shape", hints.empty() ? Shape::UnknownRank() : hints[0].shape}};
    const std::string name = OpContext(*signature).InputName(static_cast<int>(arguments.size()));
    arguments.push_back(
        {graph.AddNode(graph.UniqueName(name), MakeTypedOp(graph.ops().Get("Placeholder"), attrs)),
         0});
  }
  graph.Connect(node, std::move(arguments), {});
  call = node;
}

std::shared_ptr<Runner> Callable::State::CurrentRunner() {
  KernelState& kernels = context->kernel_state();
  const device::Placement& devices = context->placement();
  const int wanted =
      devices.is_active ? devices.Resolve(device::ThreadDevice()) : device::kAnywhere;
  const int preferred = wanted != device::kAnywhere ? wanted : devices.preferred;
  const std::lock_guard lock(mutex);
  if (const uint64_t current = kernels.generation(); generation != current) {
    for (auto& entry : runners) entry.second.runner = nullptr;
    generation = current;
  }
  const auto [entry, is_new] = runners.try_emplace(preferred);
  auto& [placement, runner] = entry->second;
  if (runner != nullptr) return runner;
  if (is_new) {
    placement = devices;
    placement.preferred = preferred;
  }
  if (call == nullptr) AddNodes();
  std::vector<Output> results(call->num_outputs());
  for (int i = 0; i < call->num_outputs(); ++i) results[i] = {call, i};
  const Runner::Options options{.optimize = context->options().optimize,
                                .assumes_resources = true,
                                .placement = devices.is_active ? &placement : nullptr,
                                .keeps_results_on_device = true};
  runner = std::make_shared<Runner>(graph, kernels.resources(),
                                    RunRequest{call->inputs, results, {&call, 1}}, options);
  return runner;
}

Callable::Callable(std::shared_ptr<Context> context, FunctionLibrary library, FunctionName function)
    : state_(std::make_unique<State>(std::move(context), std::move(function))) {
  Graph& graph = state_->graph;
  graph.functions() = std::move(library);
  const auto definition = graph.FindFunction(state_->function.name);
  if (definition == nullptr) {
    Fail(Code::kNotFound, "there is no function named '", state_->function.name, "'");
  }
  state_->signature = definition->MakeCall(state_->function.attrs);
  for (const auto& [name, each] : graph.functions()) {
    const Confinement* model = ConfinementOf(each->attrs());
    if (model != nullptr && state_->budget == nullptr) state_->budget = model->budget();
  }
}

Callable::~Callable() = default;

const std::shared_ptr<Context>& Callable::context() const { return state_->context; }

const FunctionName& Callable::function() const { return state_->function; }

const Graph& Callable::graph() const { return state_->graph; }

const TypedOp& Callable::signature() const { return *state_->signature; }

void Callable::Execute(Inputs inputs, std::span<Handle> outputs, const RunOptions& options) {
  if (Recorder* recorder = ThreadRecorder()) {
    CheckArguments(signature(), inputs, outputs);
    if (recorder->RecordCall(shared_from_this(), inputs, outputs, options)) return;
  }
  Run(inputs, outputs, options);
}

void Callable::Run(Inputs inputs, std::span<Handle> outputs, const RunOptions& options) {
  CheckArguments(signature(), inputs, outputs);
  const Call call = options.StartCall();
  const std::shared_ptr<Runner> runner = state_->CurrentRunner();
  state_->context->NoteCall(*this);
  const SmallArray<const Tensor*, 64> feeds(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) feeds[i] = &inputs[i]->tensor;
  const SmallArray<Tensor> results(outputs.size());
  const CallScope scope(state_->context->threads());
  const MemoryScope memory(state_->budget);
  const FedPaths fed({});  // Some inputs may be a model's captures, so lowering picks among them.
  runner->Run(feeds, true, results, call);
  for (size_t i = 0; state_->budget != nullptr && i < outputs.size(); ++i)
    MemoryCharge::HandOver(results[i]);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = Handle(std::move(results[i]));
}

std::shared_ptr<void> Callable::Attachment(FunctionRef<std::shared_ptr<void>()> make) {
  const std::lock_guard lock(state_->attachment_mutex);
  if (state_->attachment == nullptr) state_->attachment = make();
  return state_->attachment;
}

}  // namespace tenon::eager
