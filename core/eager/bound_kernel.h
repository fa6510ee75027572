#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/eager/handle.h"
#include "core/eager/kernel_state.h"
#include "core/graph/kernel.h"

namespace tenon::eager {

// An op bound to its inputs' shapes and value inputs, for one call at a time.
class BoundKernel {
 public:
  // Throws if the op does not accept the inputs, whose dtypes must be right.
  BoundKernel(std::shared_ptr<const TypedOp> op, KernelState& state, Inputs inputs);

  const std::shared_ptr<const TypedOp>& op() const { return op_; }
  bool Serves(Inputs inputs) const;
  // False if it would hold on to much memory, which binding again costs little beside.
  bool is_worth_keeping() const { return is_worth_keeping_; }

  // After a failure it must not be used again.
  void Run(Inputs inputs, std::span<Handle> outputs);

 private:
  void RunKernel(Inputs inputs, std::span<Handle> outputs);

  const std::shared_ptr<const TypedOp> op_;
  KernelState& state_;
  const std::string node_name_;
  bool is_view_ = false;
  bool is_worth_keeping_ = true;
  bool needs_scratch_ = false;
  bool runs_in_fork_window_ = false;
  Kernel kernel_;
  std::vector<Slot> slots_;  // The inputs, and then the outputs. They keep their layouts.
  std::vector<Step::Input> step_inputs_;
  std::vector<Shape> output_shapes_;  // Of unknown rank where the kernel decides.
  std::vector<std::pair<int, Tensor>> value_inputs_;
};

}  // namespace tenon::eager
