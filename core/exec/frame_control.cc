// Branches and loops of both kinds.
#include <algorithm>

#include "core/exec/frame.h"
#include "core/passes/branch.h"

namespace tenon {
namespace {

// Each level takes under 1 KB of native stack.
constexpr int kMaxFrameDepth = 1000;

// Gives `to` the elements of `from`. They stay borrowed if they were.
void Pass(Tensor& from, bool may_move, Slot& to) {
  to.SetLayout(from.dtype(), from.shape());
  may_move ? to.tensor.MoveDataFrom(from) : to.tensor.AliasData(from);
}

void Pass(const Step::Input& from, Slot& to) { Pass(from.slot->tensor, from.is_last_use, to); }

void Own(Slot& slot) {
  if (slot.tensor.is_borrowed()) slot.tensor = slot.tensor.Clone();
}

void SetDead(std::span<Slot> slots, bool dead) {
  for (Slot& slot : slots) slot.dead = dead;
}

}  // namespace

bool Frame::UpdateDeadness(BoundOp& op) const {
  const auto is_dead = [](const Step::Input& input) { return input.slot->dead; };
  bool dead = op.routing == Routing::kDead;
  dead |= op.routing == Routing::kMerge ? std::ranges::all_of(op.inputs, is_dead)
                                        : std::ranges::any_of(op.inputs, is_dead);
  for (const int guard : op.source->guards) dead |= ops_[guard].is_dead;
  // An Exit keeps the value of the iteration in which it was live.
  if (dead && op.routing == Routing::kExit) return true;
  op.is_dead = dead;
  SetDead(op.outputs, dead);
  return dead;
}

Frame::BoundOp* Frame::Route(BoundOp& op, const Call& call) {
  switch (op.routing) {
    case Routing::kCall:
      // A recursive branch that was chosen while lowering still has its selector first.
      RunBody(op, 0, op.inputs.last(op.source->bodies[0]->params.size()), call);
      break;
    case Routing::kIf:
      RunBody(op, IsTrue(op.inputs[0].slot->tensor) ? 0 : 1, op.inputs.subspan(1), call);
      break;
    case Routing::kCase:
      RunBody(op, SelectCase(op.inputs[0].slot->tensor, static_cast<int>(op.frames.size())),
              op.inputs.subspan(1), call);
      break;
    case Routing::kWhile:
      RunWhile(op, call);
      break;
    case Routing::kSwitch: {
      const int taken = SelectSwitchOutput(op.inputs[1].slot->tensor);
      Pass(op.inputs[0], op.outputs[taken]);
      op.outputs[taken].dead = false;
      op.outputs[1 - taken].dead = true;
      break;
    }
    case Routing::kMerge:
      RunMerge(op);
      break;
    case Routing::kEnter:
      Pass(op.inputs[0], op.outputs[0]);
      break;
    case Routing::kExit:
    case Routing::kNextIteration:
      Pass(op.inputs[0], op.outputs[0]);
      Own(op.outputs[0]);
      break;
    case Routing::kLoopBegin:
      BeginLoop(op);
      break;
    case Routing::kLoopEnd:
      call.CheckAbandoned();
      return EndLoop(op);
    default:
      FailUnrunnable(*op.op);
  }
  for (Slot& output : op.outputs) {
    if (output.reshaped) InvalidateReaders(output);
  }
  return &op;
}

void Frame::RunMerge(BoundOp& op) {
  const auto live = std::ranges::find(op.inputs, false, [](auto& in) { return in.slot->dead; });
  Pass(*live, op.outputs[0]);
  Own(op.outputs[0]);
  const int index_slot = op.source->first_output + 1;
  const auto& info = program_.slots[index_slot];
  if (info.readers.empty() && std::ranges::count(op.releases, &op.outputs[1]) > 0) return;
  op.outputs[1].SetLayout(DType::kInt32, {});
  op.outputs[1].tensor.AllocateData();
  *op.outputs[1].tensor.data<int32_t>() = static_cast<int32_t>(live - op.inputs.begin());
}

void Frame::BeginLoop(BoundOp& begin) {
  for (BoundOp* op = &begin + 1; op != &ops_[begin.source->partner]; ++op) {
    if (op->routing != Routing::kExit && op->routing != Routing::kNextIteration) continue;
    op->is_dead = true;
    SetDead(op->outputs, true);
  }
}

Frame::BoundOp* Frame::EndLoop(BoundOp& end) {
  BoundOp& begin = ops_[end.source->partner];
  bool goes_round = false;
  for (const int index : begin.source->next_iterations) goes_round |= !ops_[index].is_dead;
  if (!goes_round) {
    for (const int index : begin.source->next_iterations) ops_[index].outputs[0].tensor.DropData();
    return &end;
  }
  for (const int index : begin.source->first_iteration_enters) {
    ops_[index].is_dead = true;
    ops_[index].outputs[0].dead = true;
    ops_[index].outputs[0].tensor.DropData();
  }
  return &begin;
}

void Frame::RunBody(BoundOp& op, int body, std::span<const Step::Input> arguments,
                    const Call& call) {
  Frame& frame = InnerFrame(op, body);
  for (int i = 0; i < arguments.size(); ++i) {
    frame.PassParam(i, arguments[i].slot->tensor, arguments[i].is_last_use);
  }
  frame.Run(call);
  for (int i = 0; i < op.outputs.size(); ++i) frame.MoveResult(i, op.outputs[i]);
}

// The loop's values live in the op's own outputs between iterations.
void Frame::RunWhile(BoundOp& op, const Call& call) {
  const std::span<Slot> state = op.outputs;
  const int count = static_cast<int>(state.size());
  for (int i = 0; i < count; ++i) Pass(op.inputs[i], state[i]);
  Frame& condition = InnerFrame(op, 0);
  Frame& body = InnerFrame(op, 1);
  const auto changes = [&](int i) { return body.program_.results[i].slot != Program::kNoSlot; };
  while (true) {
    call.CheckAbandoned();
    if (call.is_interruptible()) call.CheckInterrupts();
    for (int i = 0; i < count; ++i) condition.PassParam(i, state[i].tensor, false);
    condition.Run(call);
    Tensor& answer = condition.LiveResult(0).tensor;
    const bool continues = IsTrue(answer);
    if (condition.program_.results[0].is_last_use) answer.DropData();
    if (!continues) break;
    // Moving the values lets the body change a list in place.
    for (int i = 0; i < count; ++i) body.PassParam(i, state[i].tensor, changes(i));
    body.Run(call);
    for (int i = 0; i < count; ++i) {
      if (changes(i)) body.MoveResult(i, state[i]);
    }
  }
  for (int i = 0; i < count; ++i) {
    if (changes(i)) Own(state[i]);
  }
}

Frame& Frame::InnerFrame(BoundOp& op, int body) {
  std::unique_ptr<Frame>& frame = op.frames[body];
  if (frame != nullptr) return *frame;
  if (depth_ >= kMaxFrameDepth) {
    Fail(Code::kResourceExhausted, "calls and branches are nested more than ", kMaxFrameDepth,
         " deep");
  }
  frame = std::make_unique<Frame>(*op.source->bodies[body], workspace_, depth_ + 1);
  return *frame;
}

void Frame::PassParam(int i, Tensor& value, bool may_move) {
  if (program_.params[i] == Program::kNoSlot) return;
  Slot& slot = slots_[program_.params[i]];
  Pass(value, may_move, slot);
  if (slot.reshaped) InvalidateReaders(slot);
}

Slot& Frame::LiveResult(int i) {
  Slot& slot = slots_[program_.results[i].slot];
  Require(!slot.dead, "result ", i, " has no value, because it is on a branch that was not taken");
  return slot;
}

void Frame::MoveResult(int i, Slot& to) {
  Pass(LiveResult(i).tensor, program_.results[i].is_last_use, to);
  Own(to);
}

}  // namespace tenon
