#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/device/placement.h"
#include "core/exec/call.h"
#include "core/graph/graph.h"

namespace tenon {

class MemoryBudget;

struct SessionOptions {
  // Reads a serialised ConfigProto. Throws INVALID_ARGUMENT if it does not parse.
  void ApplyConfigProto(std::string_view bytes);

  // `optimize`, unless the environment forbids it.
  bool ShouldOptimize() const;
  // Throws if a GPU is demanded and missing.
  device::Placement FindDevices() const;

  int threads = 0;  // The most that one run uses; 0 means every core.
  int64_t timeout_ms = 0;
  int cpu_devices = 1;  // How many names the one CPU goes by.
  device::GpuOptions gpus;
  bool allows_soft_placement = false;
  bool logs_placement = false;
  // False runs the graph as written: no folding, fusion, reuse of weights or planned memory.
  // Setting the environment variable TENON_OPTIMIZE to 0 does the same for every session.
  bool optimize = true;
  int64_t memory_limit = 0;  // In bytes. 0 leaves it to TENON_MEMORY_LIMIT_MB.
  // For loading a SavedModel; see Confinement.
  std::vector<std::string> allowed_paths;
  bool trusts_model = false;
};

struct RunOptions {
  // Reads a serialised RunOptions message. Throws INVALID_ARGUMENT if it does not parse.
  void ApplyProto(std::string_view bytes);
  // For a run that starts now, on this thread.
  Call StartCall(int64_t default_timeout_ms = 0) const;

  int64_t timeout_ms = 0;
  const std::atomic<bool>* cancelled = nullptr;
  std::vector<ProfileEvent>* profile = nullptr;  // Receives an event per step.
  // For restoring and initialising: the program is neither optimised nor kept.
  bool once = false;
};

// What a run feeds, fetches and runs for effect. It selects a cached program.
struct RunRequest {
  std::span<const Output> feeds;
  std::span<const Output> fetches;
  std::span<Node* const> targets;
};

// Runs a graph and owns its variables and tables. Safe to use from many threads.
class Session {
 public:
  // Without a `budget`, it makes its own from the options.
  Session(std::shared_ptr<Graph> graph, const SessionOptions& options,
          std::shared_ptr<MemoryBudget> budget = nullptr);
  ~Session();

  const std::shared_ptr<Graph>& graph() const { return graph_; }

  const SessionOptions& options() const;
  const device::Placement& placement() const;

  // `values` has a tensor per feed, which is only borrowed; a SessionHandle stands for the tensor
  // that it names. `results` receives a tensor per fetch that shares its elements with nothing.
  void Run(const RunRequest& request, std::span<const Tensor* const> values,
           std::span<Tensor> results, const RunOptions& options = {});

  // A resource scalar that holds the variable of a VarHandleOp, Variable or VariableV2 node.
  // Fetching one of the last two gives its value instead.
  Tensor HandleOf(const Node& variable);

  // See PartialRun. The handle names it until it is over or ended.
  std::string BeginPartialRun(const RunRequest& request);
  void ContinuePartialRun(std::string_view handle, const RunRequest& request,
                          std::span<const Tensor* const> values, std::span<Tensor> results);
  // Frees an unfinished partial run of any session. An unknown handle is ignored.
  static void EndPartialRun(std::string_view handle);

  // Throws CANCELLED once it is closed.
  void RequireOpen() const;
  // Waits for running calls, and frees all state. Loops that still run after a second are
  // cancelled. Later runs fail. It may be called again.
  void Close();
  static void CloseAll();

 private:
  struct State;

  std::shared_ptr<Graph> graph_;
  std::shared_ptr<State> state_;
};

// The sorted op types that the request may need and that we lack, function bodies included.
std::vector<std::string> UnsupportedOps(const Graph& graph, const RunRequest& request);
// The sorted types of its ops on floats that would run on the CPU although there is a GPU.
std::vector<std::string> GpuFallbackOps(const Graph& graph, const RunRequest& request);

}  // namespace tenon
