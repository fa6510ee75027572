#include "core/device_ops/recurrent_loop.h"

#include <algorithm>
#include <map>

#include "core/device/gpus.h"
#include "core/device_ops/lowerings.h"
#include "core/device_ops/recipe_runner.h"
#include "core/graph/op_def.h"
#include "core/ops/state/tensor_list.h"

namespace tenon::device {
namespace {

using Term = RecurrentLoop::Term;
using Change = RecurrentLoop::Change;

// Each row of the batch reads all the weights at each step. Beyond this many such reads, a product
// for the whole batch at each step is quicker.
constexpr int64_t kMaxWeightReads = int64_t{1} << 25;

// Its outputs are the changes' histories: [1 + steps, batch, units], with the initial value first.
class LoopLowering {
 public:
  LoopLowering(Builder& b, const RecurrentLoop& loop, std::span<const Tensor* const> inputs,
               int64_t steps)
      : b_(b), loop_(loop), inputs_(inputs), steps_(steps) {}

  void Lower() {
    for (const Term& term : loop_.terms) shapes_.push_back(ShapeOf(term));
    Accept(recurrent_ != nullptr);
    const Shape& state = shapes_[recurrent_->x];
    const Shape& weights = b_.shape(recurrent_->y);
    units_ = state[1];
    Accept(state.num_elements() > 0 && weights[1] > 0 && weights[1] % units_ == 0);
    Recurrence work = {.gates = weights[1] / units_};
    const int64_t room = FindGpus().back_end->Describe(loop_.device).local_bytes;
    Accept(Recurrence::LocalBytes(units_, work.gates, Recurrence::kMaxParts) <= room &&
           batch_ * weights.num_elements() <= kMaxWeightReads);
    product_ = b_.Temporary(DType::kFloat, {batch_, weights[1]});

    std::vector<Builder::Assignment> initial_values;
    std::vector<std::pair<Array, int>> results;
    for (int i = 0; i < std::ssize(loop_.changes); ++i) {
      const Change& change = loop_.changes[i];
      if (change.kind == Change::Kind::kCount) continue;
      Accept(shapes_[change.term] == state);
      const Array history = b_.Result(i, DType::kFloat, Concat({1 + steps_}, state));
      results.emplace_back(history.Narrowed(0, 1, steps_), change.term);
      if (change.kind == Change::Kind::kSetItem) continue;
      Accept(b_.shape(change.variable) == state);
      initial_values.emplace_back(history.Narrowed(0, 0, 1), b_.In(change.variable));
      states_[change.variable] = history.Narrowed(0, 0, steps_);
    }
    b_.CopyAll(initial_values);
    std::vector<Builder::Assignment> cell;
    for (const auto& [history, term] : results) {
      const Expr value = At(term, 0);
      const bool is_load = value.node().instruction.function == Function::kLoad;
      cell.emplace_back(history, is_load ? Call(Function::kIdentity, value) : value);
    }
    b_.Recur(work, cell, states_.at(loop_.terms[recurrent_->x].x), b_.In(recurrent_->y), product_);
  }

 private:
  std::span<const Tensor> ItemsOf(const Term& item) const {
    const auto& list = inputs_[item.x]->object<TensorList>();
    const int64_t first = inputs_[item.y]->ToInt();
    Accept(list.dtype == DType::kFloat && first >= 0 && steps_ <= list.size() - first);
    return std::span(list.items).subspan(first, steps_);
  }

  // Every term is a matrix with a row for each of the batch, or broadcasts over such rows.
  Shape Rows(const Shape& shape) {
    Accept(shape.rank() == 2 && (batch_ < 0 || shape[0] == batch_));
    batch_ = shape[0];
    return shape;
  }

  Shape ShapeOf(const Term& term) {
    switch (term.kind) {
      case Term::Kind::kInput:
        Accept(b_.shape(term.x).rank() <= 2);
        return b_.shape(term.x);
      case Term::Kind::kState:
        return Rows(b_.shape(term.x));
      case Term::Kind::kItem: {
        const std::span<const Tensor> items = ItemsOf(term);
        for (const Tensor& item : items) Accept(item && item.shape() == items[0].shape());
        return Rows(items[0].shape());
      }
      case Term::Kind::kProduct: {
        const Shape& weights = b_.shape(term.y);
        Accept(weights.rank() == 2 && weights[0] == shapes_[term.x][1]);
        if (loop_.terms[term.x].kind == Term::Kind::kState) recurrent_ = &term;
        return {batch_, weights[1]};
      }
      case Term::Kind::kSlice: {
        Shape shape = shapes_[term.x];
        Accept(shape.rank() > 0 && term.begin + term.length <= shape.dim(-1));
        shape[shape.rank() - 1] = term.length;
        return shape;
      }
      default:
        return BroadcastShapes(shapes_[term.x], shapes_[term.y]);
    }
  }

  // Of an item, or of its product: [steps, batch, width].
  Array Sequence(int number) {
    Array& sequence = sequences_[number];
    if (sequence) return sequence;
    const Term& term = loop_.terms[number];
    const Shape& shape = shapes_[number];
    sequence = b_.Temporary(DType::kFloat, Concat({steps_}, shape));
    if (term.kind == Term::Kind::kItem) {
      StackItems(b_, sequence, ItemsOf(term));
    } else {
      const int64_t depth = shapes_[term.x][1];
      b_.Emit(Gemm{DType::kFloat, 1, steps_ * batch_, shape[1], depth, {depth}, {shape[1]}},
              {sequence, Sequence(term.x), b_.In(term.y)});
    }
    return sequence;
  }

  // A term's columns from `first` on, one for each unit.
  Expr At(int number, int64_t first) {
    const Shape& shape = shapes_[number];
    if (shape.rank() == 0 || shape.dim(-1) == 1) first = 0;
    const std::pair key(number, first);
    auto known = columns_.find(key);
    if (known == columns_.end()) known = columns_.emplace(key, Compose(number, first)).first;
    return known->second;
  }

  Expr Compose(int number, int64_t first) {
    const Term& term = loop_.terms[number];
    const auto columns = [&](const Array& array) {
      if (array.lengths.dim(-1) == 1) return array;
      Accept(first + units_ <= array.lengths.dim(-1));
      return array.Narrowed(array.rank() - 1, first, units_);
    };
    switch (term.kind) {
      case Term::Kind::kInput:
        return shapes_[number].rank() == 0 ? b_.Value(term.x) : columns(b_.In(term.x));
      case Term::Kind::kState:
        return columns(states_.at(term.x));
      case Term::Kind::kSlice:
        // One column of many would have to be broadcast.
        Accept(term.length >= units_);
        return At(term.x, first + term.begin);
      case Term::Kind::kFunction:
        return Applied(term.function, At(term.x, first), At(term.y, first), term.alpha, term.beta);
      default:
        Accept(&term != recurrent_ || first % units_ == 0);
        return columns(&term == recurrent_ ? product_ : Sequence(number));
    }
  }

  Builder& b_;
  const RecurrentLoop& loop_;
  const std::span<const Tensor* const> inputs_;
  const int64_t steps_;
  int64_t batch_ = -1;
  int64_t units_ = 0;
  const Term* recurrent_ = nullptr;
  Array product_;
  std::vector<Shape> shapes_;
  std::map<int, Array> states_;
  std::map<int, Array> sequences_;
  std::map<std::pair<int, int64_t>, Expr> columns_;
};

class AdvanceKernel {
 public:
  explicit AdvanceKernel(const BindContext& c)
      : name_(c.node_name()), resources_(c.resources()), inputs_(c.num_inputs()) {
    for (int i = 0; i < c.num_inputs(); ++i) constants_.push_back(c.constant(i));
  }

  void operator()(Step& s) {
    for (int i = 0; i < s.num_inputs(); ++i) inputs_[i] = &s.input(i);
    const auto& loop = inputs_.back()->object<RecurrentLoop>();
    std::vector<Tensor> values = TryToAdvance(loop);
    for (int i = 0; i < s.num_outputs(); ++i) {
      s.SetOutput(i, values.empty() ? s.input(loop.changes[i].variable) : std::move(values[i]));
    }
  }

 private:
  // If anything is wrong, the While will say what.
  std::vector<Tensor> TryToAdvance(const RecurrentLoop& loop) {
    try {
      return Advance(loop);
    } catch (const Declined&) {
      return {};
    } catch (const Error&) {
      return {};
    }
  }

  std::vector<Tensor> Advance(const RecurrentLoop& loop) {
    int64_t steps = INT32_MAX;
    for (const auto [counter, limit] : loop.bounds) {
      steps = std::min(steps, inputs_[limit]->ToInt() - inputs_[counter]->ToInt());
    }
    if (steps < 2) return {};
    Stream& stream = Stream::Of(loop.device);
    if (op_ == nullptr) {
      std::vector<DType> dtypes;
      for (size_t i = 0; i + 1 < inputs_.size(); ++i) dtypes.push_back(inputs_[i]->dtype());
      op_ = AdvanceLoopOp(loop, std::move(dtypes));
    }
    const BindContext::Node node = {name_, resources_, constants_};
    Builder builder(*op_, node, inputs_, {}, stream);
    LoopLowering(builder, loop, inputs_, steps).Lower();
    // It keeps the constants on the device.
    recipe_ = builder.Finish();
    recipe_.is_reusable = false;
    std::vector<Tensor> values(loop.changes.size());
    runner_.Run(
        recipe_, inputs_, stream, [](int) { return false; },
        [&](int i, Tensor history) { values[i] = std::move(history); });
    for (size_t i = 0; i < values.size(); ++i) values[i] = After(loop, i, values[i], steps);
    return values;
  }

  Tensor After(const RecurrentLoop& loop, size_t i, const Tensor& history, int64_t steps) const {
    const Change& change = loop.changes[i];
    const Tensor& before = *inputs_[change.variable];
    if (change.kind == Change::Kind::kCount) {
      return Tensor::FromInts(before.dtype(), before.shape(), std::array{before.ToInt() + steps});
    }
    const Shape shape = history.shape().Sub(1);
    const int64_t size = shape.num_elements();
    Tensor last = history.Slice(steps * size, shape);
    if (change.kind == Change::Kind::kAssign) return last;

    const bool counts = std::ranges::count(loop.changes, change.index, &Change::variable) > 0;
    const int64_t count = counts ? steps : 1;
    const int64_t first = inputs_[change.index]->ToInt();
    auto list = std::make_shared<TensorList>(before.object<TensorList>());
    list->RequireFits(last);
    Accept(first >= 0 && count <= list->size() - first);
    for (int64_t item = 0; item < count; ++item) {
      list->items[first + item] = history.Slice((1 + steps - count + item) * size, shape);
    }
    return Tensor::Holding(DType::kVariant, std::move(list));
  }

  std::string name_;
  Resources& resources_;
  std::vector<const Tensor*> constants_;
  std::vector<const Tensor*> inputs_;
  std::shared_ptr<const TypedOp> op_;
  Recipe recipe_;
  RecipeRunner runner_;
};

constexpr OpSpec kAdvanceLoop = {
    .signature = "_AdvanceLoop(inputs: Tin) -> (outputs: Tout)",
    .attrs = "Tin: list(type); Tout: list(type)",
    .cpu = [](const BindContext& c) { return Kernel(AdvanceKernel(c)); }};

}  // namespace

std::shared_ptr<const TypedOp> AdvanceLoopOp(const RecurrentLoop& loop, std::vector<DType> inputs) {
  static const auto* const def = new OpDef(kAdvanceLoop);
  std::vector<DType> outputs;
  for (const Change& change : loop.changes) outputs.push_back(inputs[change.variable]);
  inputs.push_back(DType::kVariant);
  return MakeTypedOp(*def, {{"Tin", std::move(inputs)}, {"Tout", std::move(outputs)}});
}

}  // namespace tenon::device
