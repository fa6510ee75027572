#include "core/device_ops/builder.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "core/device/functions.h"
#include "core/device/residence.h"

namespace tenon::device {
namespace {

// A reduction with fewer results than this is cut into pieces, so that it fills a GPU.
constexpr int64_t kEnoughTasks = 256;
constexpr int64_t kMinPieceLength = 2048;

bool AreSame(const Array& a, const Array& b) {
  return a.buffer == b.buffer && a.offset == b.offset && a.lengths == b.lengths &&
         a.strides == b.strides;
}

// Turns expressions into a Map.
class Compiler {
 public:
  explicit Compiler(std::vector<Array> results) : operands_(std::move(results)) {
    map_.num_results = static_cast<int>(operands_.size());
  }

  uint8_t Add(const Expr& expr) {
    const Expr::Node& node = expr.node();
    if (const auto known = numbers_.find(&node); known != numbers_.end()) return known->second;
    Instruction instruction = node.instruction;
    for (size_t i = 0; i < node.arguments.size(); ++i) {
      instruction.arguments[i] = Add(node.arguments[i]);
    }
    if (instruction.function == Function::kLoad || instruction.function == Function::kPosition) {
      instruction.arguments[0] = OperandFor(node.array);
    }
    Accept(map_.num_instructions < kMaxInstructions);
    map_.instructions[map_.num_instructions] = instruction;
    return numbers_[&node] = map_.num_instructions++;
  }

  void SetResult(int result, const Expr& value) { map_.operands[result].source = Add(value); }

  // Visits the axes of `shape` in `order`, merging neighbours wherever all operands allow.
  Map Finish(const Shape& shape, const std::vector<int64_t>& order, bool keeps_axes = false) {
    std::vector<Shape> strides;
    for (size_t i = 0; i < operands_.size(); ++i) {
      Accept(BroadcastShapes(operands_[i].lengths, shape) == shape);
      strides.push_back(StridedView(operands_[i]).BroadcastTo(shape).strides);
      map_.operands[i].dtype = operands_[i].dtype;
    }
    for (const int64_t axis : order) {
      const int64_t length = shape[axis];
      if (length == 1 && !keeps_axes) continue;
      bool merges = map_.rank > 0 && !keeps_axes;
      for (size_t i = 0; merges && i < strides.size(); ++i) {
        merges = map_.operands[i].strides[map_.rank - 1] == strides[i][axis] * length;
      }
      if (!merges) {
        Accept(map_.rank < kMaxAxes);
        map_.lengths[map_.rank++] = 1;
      }
      map_.lengths[map_.rank - 1] *= length;
      for (size_t i = 0; i < strides.size(); ++i) {
        map_.operands[i].strides[map_.rank - 1] = strides[i][axis];
      }
    }
    map_.count = shape.num_elements();
    return map_;
  }

  const std::vector<Array>& operands() const { return operands_; }

 private:
  uint8_t OperandFor(const Array& array) {
    for (size_t i = map_.num_results; i < operands_.size(); ++i) {
      if (AreSame(operands_[i], array)) return i;
    }
    Accept(operands_.size() < kMaxPointers);
    operands_.push_back(array);
    return operands_.size() - 1;
  }

  Map map_;
  std::vector<Array> operands_;
  std::unordered_map<const Expr::Node*, uint8_t> numbers_;
};

}  // namespace

bool Array::is_dense() const {
  int64_t stride = 1;
  for (int axis = rank() - 1; axis >= 0; stride *= lengths[axis--]) {
    if (lengths[axis] > 1 && strides[axis] != stride) return false;
  }
  return true;
}

Array Array::Reshaped(const Shape& shape) const {
  Accept(shape.num_elements() == size());
  return Viewed(StridedView(shape));
}

Array Array::Viewed(const StridedView& view) const {
  Accept(is_dense());
  Array viewed = *this;
  static_cast<StridedView&>(viewed) = view;
  viewed.offset += offset;
  return viewed;
}

Array Array::Narrowed(int axis, int64_t begin, int64_t length) const {
  Array narrowed = *this;
  narrowed.Narrow(axis, begin, length);
  return narrowed;
}

Array Array::Permuted(const std::vector<int64_t>& order) const {
  Array permuted = *this;
  permuted.Permute(order);
  return permuted;
}

Expr::Expr(float constant) : Expr(Function::kConstant, {}, constant) {}

Expr::Expr(const Array& array) : node_(new Node{{Function::kLoad}, {}, array}) {}

Expr::Expr(Function function, std::vector<Expr> arguments, float alpha, float beta)
    : node_(new Node{{function, {}, alpha, beta}, std::move(arguments)}) {}

Expr Expr::Position(int64_t length) {
  Accept(length <= 1 << 24);
  Expr position(0.0f);
  position.node_.reset(
      new Node{{Function::kPosition}, {}, Array(Array::kNoBuffer, DType::kFloat, {length})});
  return position;
}

Expr Call(Function function, const Expr& x) { return {function, {x}}; }
Expr Call(Function function, const Expr& x, const Expr& y) { return {function, {x, y}}; }
Expr operator+(const Expr& x, const Expr& y) { return Call(Function::kAdd, x, y); }
Expr operator-(const Expr& x, const Expr& y) { return Call(Function::kSub, x, y); }
Expr operator*(const Expr& x, const Expr& y) { return Call(Function::kMul, x, y); }
Expr operator/(const Expr& x, const Expr& y) { return Call(Function::kDiv, x, y); }
Expr operator<(const Expr& x, const Expr& y) { return Call(Function::kLess, x, y); }
Expr operator>(const Expr& x, const Expr& y) { return Call(Function::kGreater, x, y); }

Expr Select(const Expr& condition, const Expr& then, const Expr& otherwise) {
  return {Function::kSelect, {condition, then, otherwise}};
}

Builder::Builder(const TypedOp& op, const BindContext::Node& node,
                 std::span<const Tensor* const> inputs, std::span<const Shape> output_shapes,
                 Stream& stream)
    : OpContext(op),
      node_(node),
      inputs_(inputs),
      output_shapes_(output_shapes),
      stream_(stream),
      input_arrays_(inputs.size()) {}

Tensor Builder::Host(int input) {
  if (!op_.inputs[input].by_value && constant(input) == nullptr) recipe_.is_reusable = false;
  return IsOnDevice(*inputs_[input]) ? MoveTo(kHost, *inputs_[input]) : inputs_[input]->View();
}

Array Builder::AddBuffer(Recipe::Buffer buffer) {
  const Recipe::Buffer& added = recipe_.buffers.emplace_back(std::move(buffer));
  return {static_cast<int>(recipe_.buffers.size()) - 1, added.dtype, added.shape};
}

Array Builder::In(int input) {
  Array& array = input_arrays_[input];
  if (array) return array;
  const Tensor& tensor = *inputs_[input];
  if (constant(input) != nullptr && !is_variable(input) && tensor.size() > 0) {
    return array = Derived(*constant(input), "", [&] {
                     return tensor.View();
                   }).Reshaped(tensor.shape());
  }
  return array = AddBuffer({Recipe::Buffer::Kind::kInput, input, tensor.dtype(), tensor.shape()});
}

Expr Builder::Value(int input) {
  const Tensor* value = constant(input);
  if (value == nullptr || value->rank() != 0 || !IsPlain(value->dtype())) return In(input);
  return Load(value->dtype(), value->data(), 0);
}

Array Builder::Indices(int input, int64_t limit) {
  Accept(Contains(kIndices, inputs_[input]->dtype()));
  recipe_.index_limits.push_back({input, limit});
  return In(input);
}

Array Builder::Out(int output, const Shape& shape) {
  Accept(shape.is_fully_known());
  return Result(output, output_dtype(output), shape);
}

Array Builder::Result(int number, DType dtype, const Shape& shape) {
  return AddBuffer({Recipe::Buffer::Kind::kOutput, number, dtype, shape});
}

Array Builder::Temporary(DType dtype, const Shape& shape) {
  return AddBuffer({Recipe::Buffer::Kind::kTemporary, 0, dtype, shape});
}

Array Builder::Given(Tensor tensor) {
  const auto given = std::make_shared<const Tensor>(std::move(tensor));
  return AddBuffer({Recipe::Buffer::Kind::kGiven, Recipe::Buffer::kOneOff, given->dtype(),
                    given->shape(), given});
}

Array Builder::Derived(const Tensor& source, const std::string& layout,
                       FunctionRef<Tensor()> make) {
  const auto upload = [&] {
    return std::shared_ptr<const void>(
        std::make_shared<Tensor>(stream_.CopyOf(make(), Stream::Lifetime::kLasting)));
  };
  const auto given = std::static_pointer_cast<const Tensor>(
      node_.resources.Derived(source, StrCat("GPU ", stream_.device(), " ", layout), upload));
  return AddBuffer(
      {Recipe::Buffer::Kind::kGiven, 0, given->dtype(), given->shape(), given, FindBlock(*given)});
}

void Builder::StoreTogether(std::span<const Assignment> assignments) {
  std::vector<Array> targets;
  for (const Assignment& assignment : assignments) targets.push_back(assignment.first);
  const Shape shape = targets.front().lengths;
  if (shape.num_elements() == 0) return;
  Accept(targets.size() <= kMaxPointers);
  Compiler compiler(std::move(targets));
  for (int i = 0; i < std::ssize(assignments); ++i) compiler.SetResult(i, assignments[i].second);
  std::vector<int64_t> order(shape.rank());
  std::iota(order.begin(), order.end(), 0);
  Emit(compiler.Finish(shape, order), compiler.operands());
}

void Builder::Store(const Array& target, const Expr& value) {
  const Assignment assignment(target, value);
  StoreTogether({&assignment, 1});
}

void Builder::CopyAll(std::span<const Assignment> copies) {
  while (!copies.empty()) {
    size_t count = 1;
    while (count < std::min<size_t>(copies.size(), kMaxPointers / 2) &&
           copies[count].first.lengths == copies[0].first.lengths) {
      ++count;
    }
    StoreTogether(copies.first(count));
    copies = copies.subspan(count);
  }
}

Array Builder::Dense(const Array& array, DType dtype) {
  if (array.is_dense() && array.dtype == dtype) return array;
  Array dense = Temporary(dtype, array.lengths);
  Store(dense, array);
  return dense;
}

void Builder::Combine(const Array& target, Combiner combiner, const Expr& value, const Shape& shape,
                      const std::vector<bool>& axes, float divisor) {
  Accept(shape.num_elements() > 0);
  std::vector<int64_t> order(shape.rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](int64_t axis) { return !axes[axis]; });
  int innermost = shape.rank() - 1;
  while (innermost > 0 && shape[innermost] == 1) --innermost;

  const int64_t results = target.size();
  const int64_t length = shape.num_elements() / results;
  const bool is_across = innermost >= 0 && !axes[innermost];
  // Across, each task is one thread and not a team.
  const int64_t wanted_tasks = is_across ? kEnoughTasks * 256 : kEnoughTasks;
  const int64_t piece_length = is_across ? kMinPieceLength / 32 : kMinPieceLength;
  const bool finds_index = combiner == Combiner::kArgMax || combiner == Combiner::kArgMin;
  int64_t pieces = std::clamp<int64_t>(length / piece_length, 1, wanted_tasks / results + 1);
  if (finds_index) pieces = 1;
  const int64_t share = (length + pieces - 1) / pieces;
  pieces = (length + share - 1) / share;  // So that none is empty.

  const Array first = pieces > 1 ? Temporary(DType::kFloat, {results, pieces}) : target;
  Compiler compiler({first.Viewed(StridedView(Shape()))});
  compiler.Add(value);
  Emit(Reduce{compiler.Finish(shape, order), combiner, length, pieces, pieces > 1 ? 1 : divisor,
              is_across},
       compiler.operands());
  if (pieces > 1) Combine(target, combiner, first, first.lengths, {false, true}, divisor);
}

void Builder::Recur(Recurrence work, std::span<const Assignment> cell, const Array& state,
                    const Array& weights, const Array& product) {
  std::vector<Array> targets;
  for (const Assignment& assignment : cell) targets.push_back(assignment.first);
  Accept(targets.size() <= kMaxPointers);
  Compiler compiler(targets);
  for (int i = 0; i < std::ssize(cell); ++i) compiler.SetResult(i, cell[i].second);
  work.cell = compiler.Finish(state.lengths, {0, 1, 2}, true);
  std::vector<Array> pointers = compiler.operands();
  Accept(pointers.size() <= Recurrence::kState && work.gates <= UINT8_MAX);
  const auto result_in = [&](const Array& array) {
    return static_cast<uint8_t>(std::ranges::find(targets, array.buffer, &Array::buffer) -
                                targets.begin());
  };
  work.multiplied = result_in(state);
  for (size_t i = targets.size(); i < pointers.size(); ++i) {
    if (pointers[i].buffer == product.buffer) {
      work.sources[i] = {Recurrence::Source::kGate,
                         static_cast<uint8_t>(pointers[i].offset / state.lengths[2])};
    } else if (result_in(pointers[i]) < targets.size()) {
      work.sources[i] = {Recurrence::Source::kResult, result_in(pointers[i])};
    }
  }
  pointers.resize(Recurrence::kState);
  pointers.insert(pointers.end(), {state, weights, product});
  Emit(work, pointers);
}

void Builder::Emit(Work work, const std::vector<Array>& pointers) {
  Batch& batch = recipe_.batch;
  for (int i = 0; i < std::ssize(pointers); ++i) {
    const Array& array = pointers[i];
    if (!array) continue;
    Accept(array.size() > 0);
    recipe_.patches.push_back({static_cast<int>(batch.commands.size()), i, array.buffer,
                               array.offset * static_cast<int64_t>(SizeOf(array.dtype))});
  }
  batch.work.push_back(std::make_shared<const Work>(work));
  batch.commands.push_back({.work = batch.work.back().get()});
}

}  // namespace tenon::device
