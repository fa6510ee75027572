#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/exec/call.h"
#include "core/exec/program.h"
#include "core/graph/bind.h"

namespace tenon {

// What the frames of one call share.
struct Workspace {
  explicit Workspace(Resources& resources) : resources(resources) {}

  Resources& resources;
  Memory scratch;
  Binder binder;
  std::vector<const Tensor*> bind_inputs;
};

// Runs a program, for one call at a time, and stays bound to the shapes that it last saw. An op is
// bound again only when an input's shape or a value input changes, so the same frame serves fixed
// shapes at full speed and changing ones correctly. From the second run on, intermediate tensors
// live in one arena, which is planned again when one outgrows its place.
class Frame {
 public:
  Frame(const Program& program, Workspace& workspace, int depth = 0);
  ~Frame();

  // Whether parameter `i` last had this shape, or is unused.
  bool LastSaw(int i, const Shape& shape) const;
  // The elements must stay valid until the results are taken.
  void LendParam(int i, const Tensor& value);
  // The same, but if `value` owns its elements, results and variables may share them.
  void ShareParam(int i, const Tensor& value);

  // After a failure, call Reset before anything else.
  void Run(const Call& call);
  // Runs only the steps [begin, end), which must not split a version 1 loop.
  void RunSteps(int begin, int end, const Call& call);
  void Reset();

  // Take each once, in order. The tensor owns its elements, though perhaps not alone.
  void TakeResult(int i, Tensor& result);

  // Of this frame's arena and those of the frames within it.
  size_t ArenaBytes() const;

 private:
  // The mutable side of a Program::Op, with all that the fast path reads.
  struct BoundOp {
    Routing routing;
    bool may_be_dead;
    bool is_settled;
    bool checks_values;
    bool needs_bind = true;
    bool has_kernel = false;
    bool runs_in_fork_window = false;
    bool is_dead = false;
    bool has_open_outputs = false;  // The kernel allocates some outputs itself.
    const TypedOp* op = nullptr;
    std::span<const Step::Input> inputs = {};
    std::span<Slot> outputs = {};
    std::span<Slot* const> releases = {};
    Kernel kernel = {};
    const Program::Op* source = nullptr;
    std::vector<bool> is_open = {};
    std::vector<Tensor> bound_values = {};
    std::vector<std::unique_ptr<Frame>> frames = {};
  };

  template <bool kObserved>
  void RunOps(std::span<BoundOp> ops, const Call& call);
  void RunKernel(BoundOp& op, const Call& call);
  void RunObserved(BoundOp& op, const Call& call);
  bool ValuesChanged(const BoundOp& op) const;
  void Bind(BoundOp& op);
  void FinishOutputs(BoundOp& op);
  void InvalidateReaders(Slot& slot);
  void Plan();

  // frame_control.cc
  bool UpdateDeadness(BoundOp& op) const;
  // Returns the op that ran, or for a loop that goes round again, its first marker.
  BoundOp* Route(BoundOp& op, const Call& call);
  void RunMerge(BoundOp& op);
  void BeginLoop(BoundOp& begin);
  BoundOp* EndLoop(BoundOp& end);
  void RunBody(BoundOp& op, int body, std::span<const Step::Input> arguments, const Call& call);
  void RunWhile(BoundOp& op, const Call& call);
  Frame& InnerFrame(BoundOp& op, int body);
  void PassParam(int i, Tensor& value, bool may_move);
  Slot& LiveResult(int i);
  void MoveResult(int i, Slot& to);

  const Program& program_;
  Workspace& workspace_;
  const int depth_;
  std::vector<Slot> slots_;
  std::vector<Step::Input> inputs_;
  std::vector<Slot*> releases_;
  std::vector<BoundOp> ops_;
  std::vector<size_t> wanted_bytes_;  // Per slot: the most that it has needed.
  bool needs_plan_ = false;
  Memory arena_;
};

}  // namespace tenon
