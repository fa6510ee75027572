// Binding, running and memory planning. frame_control.cc has branches and loops.
#include "core/exec/frame.h"

#include <algorithm>

#include "core/base/fork.h"
#include "core/exec/arena_plan.h"
#include "core/exec/long_step.h"
#include "core/graph/graph.h"

namespace tenon {
namespace {

int64_t NowNanos() { return Call::Clock::now().time_since_epoch() / std::chrono::nanoseconds(1); }

}  // namespace

Frame::Frame(const Program& program, Workspace& workspace, int depth)
    : program_(program),
      workspace_(workspace),
      depth_(depth),
      slots_(program.slots.size()),
      wanted_bytes_(program.slots.size()) {
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (program.slots[i].constant) slots_[i].tensor = program.slots[i].constant;
  }
  for (const Program::Op& op : program.ops) {
    for (const Program::Input& in : op.inputs)
      inputs_.push_back({&slots_[in.slot], in.is_last_use});
    for (const int slot : op.releases) releases_.push_back(&slots_[slot]);
  }
  std::span<const Step::Input> inputs = inputs_;
  std::span<Slot* const> releases = releases_;
  ops_.reserve(program.ops.size());
  for (const Program::Op& op : program.ops) {
    BoundOp& bound = ops_.emplace_back(op.routing, op.may_be_dead, op.is_settled,
                                       !op.changing_value_inputs.empty());
    bound.op = op.op.get();
    bound.source = &op;
    bound.inputs = inputs.first(op.inputs.size());
    bound.outputs = std::span(slots_).subspan(op.first_output, op.op->outputs.size());
    bound.releases = releases.first(op.releases.size());
    bound.frames.resize(op.bodies.size());
    inputs = inputs.subspan(op.inputs.size());
    releases = releases.subspan(op.releases.size());
  }
}

Frame::~Frame() = default;

bool Frame::LastSaw(int i, const Shape& shape) const {
  return program_.params[i] == Program::kNoSlot ||
         slots_[program_.params[i]].tensor.shape() == shape;
}

void Frame::LendParam(int i, const Tensor& value) {
  if (program_.params[i] == Program::kNoSlot) return;
  Slot& slot = slots_[program_.params[i]];
  slot.SetLayout(value.dtype(), value.shape());
  slot.tensor.BorrowData(value.data());
  if (slot.reshaped) InvalidateReaders(slot);
}

void Frame::ShareParam(int i, const Tensor& value) {
  LendParam(i, value);
  if (program_.params[i] != Program::kNoSlot) slots_[program_.params[i]].tensor.AliasData(value);
}

void Frame::TakeResult(int i, Tensor& result) {
  Tensor& value = LiveResult(i).tensor;
  if (program_.results[i].is_last_use && !value.is_borrowed()) {
    result.SetLayout(value.dtype(), value.shape());
    result.MoveDataFrom(value);
  } else {
    result = value;
  }
}

void Frame::Run(const Call& call) {
  if (needs_plan_) Plan();
  if (call.profile != nullptr || call.is_interruptible()) {
    RunOps<true>(ops_, call);
  } else {
    RunOps<false>(ops_, call);
  }
}

void Frame::RunSteps(int begin, int end, const Call& call) {
  RunOps<true>(std::span(ops_).subspan(begin, end - begin), call);
}

template <bool kObserved>
void Frame::RunOps(std::span<BoundOp> ops, const Call& call) {
  BoundOp* op = ops.data();
  try {
    for (const BoundOp* end = op + ops.size(); op != end; ++op) {
      if constexpr (kObserved) call.CheckInterrupts();
      if (!op->may_be_dead || !UpdateDeadness(*op)) {
        if (op->is_settled && !op->needs_bind) {
          // Its outputs are still right.
        } else if (kObserved && call.profile != nullptr && op->routing <= Routing::kWhile) {
          RunObserved(*op, call);
        } else if (op->routing <= Routing::kView) {
          RunKernel(*op, call);
        } else {
          op = Route(*op, call);
        }
      }
      for (Slot* slot : op->releases) slot->tensor.DropData();
    }
  } catch (Error& error) {
    // An inner node's name already includes this one's.
    const bool is_named =
        !op->frames.empty() && std::string_view(error.what()).starts_with("node ");
    if (!is_named) error.AddContext(Describe(op->source->name, *op->op));
    throw;
  }
}

[[gnu::always_inline]] inline void Frame::RunKernel(BoundOp& op, const Call& call) {
  if (op.needs_bind || (op.checks_values && ValuesChanged(op))) [[unlikely]] {
    Bind(op);
  }
  if (op.routing == Routing::kView) {
    Tensor& input = op.inputs[0].slot->tensor;
    op.inputs[0].is_last_use ? op.outputs[0].tensor.MoveDataFrom(input)
                             : op.outputs[0].tensor.AliasData(input);
    return;
  }
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    if (!op.has_open_outputs || !op.is_open[i]) op.outputs[i].Provide();
  }
  if (op.has_kernel) {
    Step step(*op.op, op.inputs.data(), op.outputs.data(), workspace_.scratch, &call);
    if (op.runs_in_fork_window) [[unlikely]] {
      const ForkWindow window;
      op.kernel.Run(step);
    } else {
      op.kernel.Run(step);
    }
  }
  for (const Slot& output : op.outputs) {
    if (output.reshaped || !output.tensor) [[unlikely]] {
      return FinishOutputs(op);
    }
  }
}

void Frame::RunObserved(BoundOp& op, const Call& call) {
  const size_t index = call.profile->size();
  call.profile->push_back({op.source->name, op.op->name, "", depth_});
  const int64_t start = NowNanos();
  op.routing <= Routing::kView ? RunKernel(op, call) : static_cast<void>(Route(op, call));
  ProfileEvent& event = (*call.profile)[index];
  event.duration_nanos = NowNanos() - start;
  event.start_nanos = start;
  if (!op.outputs.empty()) event.output = StrCat(op.outputs[0].tensor);
}

bool Frame::ValuesChanged(const BoundOp& op) const {
  const std::vector<int>& indices = op.source->changing_value_inputs;
  for (size_t i = 0; i < indices.size(); ++i) {
    if (!Identical(op.inputs[indices[i]].slot->tensor, op.bound_values[i])) return true;
  }
  return false;
}

void Frame::Bind(BoundOp& op) {
  const Program::Op& source = *op.source;
  std::vector<const Tensor*>& inputs = workspace_.bind_inputs;
  inputs.clear();
  for (const Step::Input& input : op.inputs) inputs.push_back(&input.slot->tensor);
  Kernel kernel =
      workspace_.binder.Bind(*op.op, {source.name, workspace_.resources, source.constants}, inputs);
  // An idle kernel is kept, and with it any weights that it packed.
  op.has_kernel = static_cast<bool>(kernel);
  if (op.has_kernel) op.kernel = std::move(kernel);

  op.bound_values.resize(source.changing_value_inputs.size());
  for (size_t i = 0; i < op.bound_values.size(); ++i) {
    const Tensor& value = *inputs[source.changing_value_inputs[i]];
    Tensor& copy = op.bound_values[i];
    if (!copy || copy.shape() != value.shape()) copy = Tensor(value.dtype(), value.shape());
    CopyElements(value.dtype(), copy.data(), value.data(), value.size());
  }

  const std::span<const Shape> shapes = workspace_.binder.output_shapes();
  op.runs_in_fork_window = RunsInForkWindow(*op.op, inputs, shapes);
  op.has_open_outputs = !std::ranges::all_of(shapes, &Shape::is_fully_known);
  if (op.has_open_outputs) op.is_open.resize(shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    Slot& output = op.outputs[i];
    const bool is_open = op.has_open_outputs && !shapes[i].is_fully_known();
    if (op.has_open_outputs) op.is_open[i] = is_open;
    output.tensor.DropData();
    if (!is_open) output.SetLayout(op.op->outputs[i].carried(), shapes[i]);
    // Readers do not compare a settled op's values, so tell them now.
    if (output.reshaped || op.is_settled) InvalidateReaders(output);
  }
  op.needs_bind = false;
}

void Frame::FinishOutputs(BoundOp& op) {
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    if (!op.outputs[i].tensor) Fail(Code::kInternal, "the kernel did not produce output ", i);
    if (!op.outputs[i].reshaped) continue;
    InvalidateReaders(op.outputs[i]);
    // The kernel overruled its shape function, so the slot no longer has the bound shape.
    if (!op.has_open_outputs || !op.is_open[i]) op.needs_bind = true;
  }
}

void Frame::InvalidateReaders(Slot& slot) {
  slot.reshaped = false;
  const size_t index = &slot - slots_.data();
  const Program::SlotInfo& info = program_.slots[index];
  for (const int reader : info.readers) ops_[reader].needs_bind = true;
  const size_t bytes = slot.tensor.bytes();
  if (info.is_plannable && (bytes > wanted_bytes_[index] || wanted_bytes_[index] == 0)) {
    // A tensor that has grown once will likely grow again.
    wanted_bytes_[index] = AlignUp(1 + (slot.planned != nullptr ? bytes + bytes / 4 : bytes));
    needs_plan_ = true;
  }
}

void Frame::Plan() {
  std::vector<ArenaBlock> blocks;
  std::vector<Slot*> planned;
  for (int index = 0; index < ops_.size(); ++index) {
    for (Slot& output : ops_[index].outputs) {
      const size_t slot = &output - slots_.data();
      if (wanted_bytes_[slot] == 0) continue;
      output.planned = nullptr;
      blocks.push_back({index, program_.slots[slot].live_until, wanted_bytes_[slot]});
      planned.push_back(&output);
    }
  }
  if (const size_t bytes = PlanArena(blocks); bytes > arena_.size()) {
    arena_ = Memory();  // Free first, for a lower peak.
    arena_ = Memory(bytes);
  }
  for (size_t i = 0; i < blocks.size(); ++i) {
    planned[i]->planned = arena_.data() + blocks[i].offset;
    planned[i]->planned_bytes = blocks[i].bytes;
  }
  needs_plan_ = false;
}

void Frame::Reset() {
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (program_.slots[i].constant) continue;
    slots_[i] = Slot();
    // The sizes of a failed run may be absurd.
    wanted_bytes_[i] = 0;
  }
  needs_plan_ = false;
  for (BoundOp& op : ops_) {
    op.needs_bind = true;
    for (const auto& frame : op.frames) {
      if (frame != nullptr) frame->Reset();
    }
  }
}

size_t Frame::ArenaBytes() const {
  size_t bytes = arena_.size();
  for (const BoundOp& op : ops_) {
    for (const auto& frame : op.frames) bytes += frame != nullptr ? frame->ArenaBytes() : 0;
  }
  return bytes;
}

}  // namespace tenon
