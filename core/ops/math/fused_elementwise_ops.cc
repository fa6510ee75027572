// A chain of float32 elementwise functions that runs tile by tile, so that intermediate values
// never leave the first-level cache.
//
// Values are numbered: first the operands, then each function's result. `operands` has four numbers
// for each: an input, and the axis (from the end), start and length of a slice of it, or an axis of
// 0 for all of it. `functions` holds names for FindFloatLoop or ParseActivation, `arguments` two
// values for each (the same twice if it takes one), and `parameters` its alpha and beta.
#include <tuple>

#include "core/ops/math/elementwise.h"
#include "core/ops/math/fused_elementwise.h"
#include "core/ops/math/tiling.h"

namespace tenon {
namespace {

constexpr int kMaxSlots = Tiling::kMaxOperands + kMaxFusedFunctions;

// The shape of every value. `input_shape(i)` gives the inputs'.
std::vector<Shape> ValueShapes(const Attrs& attrs, FunctionRef<const Shape&(int)> input_shape) {
  const std::span<const int64_t> operands = attrs.Ints("operands");
  const std::span<const int64_t> arguments = attrs.Ints("arguments");
  std::vector<Shape> shapes;
  shapes.reserve(operands.size() / 4 + arguments.size() / 2);
  for (size_t i = 0; i < operands.size(); i += 4) {
    Shape& shape = shapes.emplace_back(input_shape(static_cast<int>(operands[i])));
    if (operands[i + 1] == 0 || !shape.has_rank()) continue;
    Dim& dim = shape[NormalizeAxis(operands[i + 1], shape.rank())];
    Require(dim == kUnknownDim || operands[i + 2] + operands[i + 3] <= dim, "cannot take ",
            operands[i + 3], " elements from position ", operands[i + 2], " of an axis of ", dim);
    dim = operands[i + 3];
  }
  for (size_t i = 0; i < arguments.size(); i += 2) {
    shapes.push_back(BroadcastShapes(shapes[arguments[i]], shapes[arguments[i + 1]]));
  }
  return shapes;
}

void FusedShape(ShapeContext& c) {
  const auto shapes = ValueShapes(c.attrs(), [&](int i) -> const Shape& { return c.Input(i); });
  const std::span<const int64_t> results = c.attrs().Ints("results");
  for (int i = 0; i < c.num_outputs(); ++i) c.SetOutput(i, shapes[results[i]]);
}

// Where a whole value lies.
struct Home {
  enum class Kind : uint8_t { kNowhere, kInput, kOutput, kScratch };

  float* Find(Step& s, float* scratch) const {
    if (kind == Kind::kInput) return const_cast<float*>(s.in<float>(index)) + offset;
    return kind == Kind::kOutput ? s.out<float>(index) : scratch + offset;
  }

  Kind kind = Kind::kNowhere;
  int index = 0;
  int64_t offset = 0;
};

// Functions whose results have one shape. A tile's slots are its operands and then their results.
struct Stage {
  struct Call {
    void (*run)(const ElementSpans&);
    int in[2];
    float alpha;
    float beta;
    Home home;
    int temporary;  // Holds the result if it has no home.
  };

  void Run(Step& s, float* scratch) const {
    const void* starts[Tiling::kMaxOperands];
    for (size_t k = 0; k < operands.size(); ++k) starts[k] = operands[k].Find(s, scratch);
    tiling.Run(starts, nanos_per_element, [&](const Tiling::Tile& tile) {
      const void* slots[kMaxSlots];
      size_t num_slots = 0;
      for (; num_slots < operands.size(); ++num_slots) slots[num_slots] = tile.operands[num_slots];
      for (const Call& call : calls) {
        float* out = call.home.kind == Home::Kind::kNowhere
                         ? tile.temporaries + call.temporary * tiling.capacity()
                         : call.home.Find(s, scratch) + tile.first;
        call.run({{slots[call.in[0]], slots[call.in[1]]}, out, tile.count, call.alpha, call.beta});
        slots[num_slots++] = out;
      }
    });
  }

  std::vector<Home> operands;
  std::vector<Call> calls;
  double nanos_per_element;
  Tiling tiling;
};

// Shapes are not known when the chain is formed, so it may hold functions of small operands whose
// results are broadcast later. Each shape gets stages of its own, the smallest first.
class Planner {
 public:
  explicit Planner(const BindContext& c)
      : c_(c),
        arguments_(c.attrs().Ints("arguments")),
        shapes_(ValueShapes(c.attrs(), [&](int i) -> const Shape& { return c.shape(i); })),
        num_operands_(static_cast<int>(shapes_.size() - arguments_.size() / 2)),
        homes_(shapes_.size()),
        last_use_(shapes_.size(), -1) {
    PlaceOperandsAndResults();
    OrderFunctions();
  }

  Kernel Plan() {
    std::vector<Stage> stages;
    for (int begin = 0, end = 0; begin < std::ssize(order_); begin = end) {
      std::vector<int> operands;
      end = GatherStage(begin, operands);
      stages.push_back(MakeStage(begin, end, std::move(operands)));
    }
    return [stages = std::move(stages), scratch_size = scratch_size_](Step& s) {
      float* scratch = scratch_size == 0 ? nullptr : s.Scratch<float>(scratch_size);
      for (const Stage& stage : stages) stage.Run(s, scratch);
    };
  }

 private:
  std::span<const int64_t> ArgumentsOf(int value) const {
    return arguments_.subspan(2 * static_cast<size_t>(value - num_operands_), 2);
  }

  void PlaceOperandsAndResults() {
    const std::span<const int64_t> operands = c_.attrs().Ints("operands");
    for (size_t value = 0; value < num_operands_; ++value) {
      const auto input = static_cast<int>(operands[4 * value]);
      const auto axis = static_cast<int>(operands[4 * value + 1]);
      const int64_t step =
          axis == 0 ? 0 : shapes_[value].SplitAt(shapes_[value].rank() + axis).inner;
      homes_[value] = {Home::Kind::kInput, input, operands[4 * value + 2] * step};
    }
    const std::span<const int64_t> results = c_.attrs().Ints("results");
    for (int i = 0; i < c_.num_outputs(); ++i) homes_[results[i]] = {Home::Kind::kOutput, i};
  }

  // Broadcasting never lowers the rank or, short of emptying, the size; so arguments come first.
  void OrderFunctions() {
    for (int value = num_operands_; value < std::ssize(shapes_); ++value) {
      if (shapes_[value].num_elements() > 0) order_.push_back(value);
    }
    std::ranges::sort(order_, {}, [&](int value) {
      return std::tuple(shapes_[value].num_elements(), shapes_[value].rank(), value);
    });
    for (int i = 0; i < std::ssize(order_); ++i) {
      for (const int64_t argument : ArgumentsOf(order_[i])) last_use_[argument] = i;
    }
  }

  // Returns the end of the stage that starts at `begin`, and lists what it reads from outside.
  int GatherStage(int begin, std::vector<int>& operands) const {
    int end = begin;
    for (; end < std::ssize(order_) && shapes_[order_[end]] == shapes_[order_[begin]] &&
           operands.size() + 2 <= Tiling::kMaxOperands;
         ++end) {
      for (const int64_t argument : ArgumentsOf(order_[end])) {
        if (std::count(&order_[begin], &order_[end], argument) == 0 &&
            std::ranges::count(operands, argument) == 0) {
          operands.push_back(static_cast<int>(argument));
        }
      }
    }
    return end;
  }

  Stage MakeStage(int begin, int end, std::vector<int> slots) {
    const Shape& shape = shapes_[order_[begin]];
    std::vector<Home> homes;
    std::vector<Tiling::Operand> operands;
    for (const int value : slots) {
      const Home& home = homes.emplace_back(homes_[value]);
      const Shape* whole = home.kind == Home::Kind::kInput ? &c_.shape(home.index) : nullptr;
      operands.push_back({DType::kFloat, &shapes_[value], whole});
    }
    const std::span<const std::string> names = c_.attrs().Strings("functions");
    const std::span<const float> parameters = c_.attrs().Floats("parameters");
    std::vector<Stage::Call> calls;
    std::vector<int> busy_until;  // For each temporary.
    double nanos = 0;
    for (int i = begin; i < end; ++i) {
      const int value = order_[i];
      const size_t function = value - num_operands_;
      ElementLoop loop = FindFloatLoop(names[function]);
      if (loop.run == nullptr) loop = ActivationLoop(ParseActivation(names[function], 0, 0).kind);
      nanos += loop.nanos_per_element;
      Stage::Call call = {loop.run, {}, parameters[2 * function], parameters[2 * function + 1]};
      for (int k = 0; k < 2; ++k) {
        call.in[k] =
            static_cast<int>(std::ranges::find(slots, ArgumentsOf(value)[k]) - slots.begin());
      }
      if (homes_[value].kind == Home::Kind::kNowhere && last_use_[value] >= end) {
        homes_[value] = {Home::Kind::kScratch, 0, scratch_size_};
        scratch_size_ = CheckedAdd(scratch_size_, AlignUp(shape.num_elements(), 16));
      }
      call.home = homes_[value];
      if (call.home.kind == Home::Kind::kNowhere) {
        const auto free = std::ranges::find_if(busy_until, [&](int until) { return until <= i; });
        call.temporary = static_cast<int>(free - busy_until.begin());
        (free == busy_until.end() ? busy_until.emplace_back() : *free) = last_use_[value];
      }
      calls.push_back(call);
      slots.push_back(value);
    }
    return {std::move(homes), std::move(calls), nanos,
            Tiling(shape, operands, static_cast<int>(busy_until.size()))};
  }

  const BindContext& c_;
  std::span<const int64_t> arguments_;
  std::vector<Shape> shapes_;
  int num_operands_;
  std::vector<Home> homes_;
  std::vector<int> order_;     // The functions' values, as they will be computed.
  std::vector<int> last_use_;  // A position in that order.
  int64_t scratch_size_ = 0;
};

Kernel FusedCpu(const BindContext& c) { return Planner(c).Plan(); }

constexpr OpSpec kOps[] = {
    {.signature = "_FusedElementwise(inputs: N*float32) -> (outputs: M*float32)",
     .attrs = "N: int >= 1; M: int >= 1; operands: list(int); functions: list(string); "
              "arguments: list(int); parameters: list(float); results: list(int)",
     .shape = FusedShape,
     .cpu = FusedCpu},
};

}  // namespace

OpList FusedElementwiseOps() { return kOps; }

}  // namespace tenon
