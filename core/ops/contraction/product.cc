#include "core/ops/contraction/product.h"

#include <optional>

#include "core/ops/contraction/fused_tail.h"
#include "core/ops/contraction/hand_off.h"

namespace tenon {
namespace {

constexpr int kOut = LoopAxis::kOut;
using Axes = std::vector<LoopAxis>;

// Which tensors an axis runs over, with one bit each for a, b and out.
enum Role : uint8_t { kOnlyA = 1, kOnlyB = 2, kDepth = 3, kRow = 5, kColumn = 6, kBatch = 7 };

Role RoleOf(const LoopAxis& axis) {
  int bits = 0;
  for (int i = 0; i < 3; ++i) bits |= axis.strides[i] != 0 ? 1 << i : 0;
  return static_cast<Role>(bits);
}

Axes WithRole(const Axes& axes, Role role) {
  Axes chosen;
  for (const LoopAxis& axis : axes) {
    if (RoleOf(axis) == role) chosen.push_back(axis);
  }
  return chosen;
}

// A dense stand-in for one of the three tensors, and the loop that copies in or out of it.
struct StandIn {
  Axes copy;
  int64_t size = 1;
};

// Gives `tensor` dense strides over the axes of `roles`, outermost first. Axes that only it runs
// over are summed by the copy, and leave `axes`.
StandIn MakeDense(Axes& axes, int tensor, std::initializer_list<Role> roles) {
  StandIn stand_in;
  const auto add = [&](const LoopAxis& axis, int64_t dense) {
    LoopAxis copy{axis.size, {axis.strides[tensor], 0, dense}};
    if (tensor == kOut) std::swap(copy.strides[0], copy.strides[kOut]);
    stand_in.copy.push_back(copy);
  };
  for (auto role = std::rbegin(roles); role != std::rend(roles); ++role) {
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      if (RoleOf(*axis) != *role) continue;
      add(*axis, stand_in.size);
      axis->strides[tensor] = stand_in.size;
      stand_in.size *= axis->size;
    }
  }
  const auto is_summed = [&](const LoopAxis& axis) { return RoleOf(axis) == 1 << tensor; };
  for (const LoopAxis& axis : axes) {
    if (is_summed(axis)) add(axis, 0);
  }
  std::erase_if(axes, is_summed);
  std::ranges::sort(stand_in.copy, std::greater(), [](const LoopAxis& a) { return a.strides[0]; });
  stand_in.copy = MergeAxes(stand_in.copy);
  return stand_in;
}

// Whether the depth axes form a single one in `tensor`.
bool HasPlainDepth(const Axes& axes, int tensor) {
  Axes depth = WithRole(axes, kDepth);
  for (LoopAxis& axis : depth) axis.strides[1 - tensor] = 0;
  return MergeAxes(depth).size() <= 1;
}

// The matrix kernels need b's columns to be adjacent in the output.
bool ShouldSwapOperands(const Axes& axes) {
  const auto any = [&](Role role, int tensor) {
    return std::ranges::any_of(axes, [&](const LoopAxis& axis) {
      return RoleOf(axis) == role && (tensor < 0 || axis.strides[tensor] == 1);
    });
  };
  return any(kRow, kOut) && (any(kColumn, -1) || (any(kDepth, -1) && !any(kDepth, 0)));
}

// A loop of equal matrix products.
struct ProductPlan {
  ProductPlan(Axes axes, int64_t out_size);

  std::array<int, 2> inputs = {0, 1};
  std::array<std::optional<StandIn>, 3> stand_ins;
  Axes batch;
  GemmShape matrix = {};
};

ProductPlan::ProductPlan(Axes axes, int64_t out_size) {
  std::erase_if(axes, [](const LoopAxis& axis) { return axis.size == 1; });
  if (ShouldSwapOperands(axes)) {
    inputs = {1, 0};
    for (LoopAxis& axis : axes) std::swap(axis.strides[0], axis.strides[1]);
  }
  std::ranges::sort(axes, std::greater(), [](const LoopAxis& axis) {
    return std::pair(axis.strides[kOut], axis.strides[0]);
  });
  if (!WithRole(axes, kOnlyA).empty() || !HasPlainDepth(axes, 0)) {
    stand_ins[0] = MakeDense(axes, 0, {kBatch, kRow, kDepth});
  }
  if (!WithRole(axes, kOnlyB).empty() || !HasPlainDepth(axes, 1)) {
    stand_ins[1] = MakeDense(axes, 1, {kBatch, kDepth, kColumn});
  }
  const Axes free_b = WithRole(axes, kColumn);
  int64_t written = 1;
  for (const LoopAxis& axis : axes) written *= axis.strides[kOut] != 0 ? axis.size : 1;
  if (written != out_size || (!free_b.empty() && free_b.back().strides[kOut] != 1)) {
    stand_ins[kOut] = MakeDense(axes, kOut, {kBatch, kRow, kColumn});
  }

  // Free axes that do not merge with the matrix's own become further batch axes.
  batch = WithRole(axes, kBatch);
  const auto take_innermost = [&](Role role) {
    Axes merged = MergeAxes(WithRole(axes, role));
    if (merged.empty()) return LoopAxis{};
    batch.insert(batch.end(), merged.begin(), merged.end() - 1);
    return merged.back();
  };
  const LoopAxis row = take_innermost(kRow);
  const LoopAxis column = take_innermost(kColumn);
  const LoopAxis depth = take_innermost(kDepth);
  batch = MergeAxes(batch);
  matrix = {row.size,         column.size,      depth.size,        row.strides[0],
            depth.strides[0], depth.strides[1], column.strides[1], row.strides[kOut]};
}

Tensor Rearranged(const Tensor& source, const StandIn& stand_in) {
  Tensor dense(source.dtype(), {stand_in.size});
  Rearrange(source.dtype(), stand_in.copy, source.data(), dense.data(), dense.size());
  return dense;
}

// Packs each distinct matrix of a constant b, and makes the plan step through the packed ones.
std::shared_ptr<const Memory> PackConstant(const BindContext& c, const Tensor& b, const Gemm& gemm,
                                           ProductPlan& plan) {
  const GemmShape& matrix = plan.matrix;
  std::string layout = StrCat("matrices ", matrix.depth, ' ', matrix.columns, ' ',
                              matrix.b_depth_stride, ' ', matrix.b_column_stride);
  Axes matrices;
  int64_t size = gemm.packed_size();
  for (auto axis = plan.batch.rbegin(); axis != plan.batch.rend(); ++axis) {
    if (axis->strides[1] == 0) continue;
    layout += StrCat(';', axis->size, ' ', axis->strides[1]);
    matrices.push_back({axis->size, {0, axis->strides[1], size}});
    axis->strides[1] = size;
    size = CheckedMultiply(size, axis->size);
  }
  const std::optional<StandIn> stand_in = std::exchange(plan.stand_ins[1], std::nullopt);
  if (stand_in) {
    for (const LoopAxis& axis : stand_in->copy) layout += StrCat(axis.size, axis.strides);
  }
  return c.Derived<Memory>(b, layout, [&] {
    const Tensor source = stand_in ? Rearranged(b, *stand_in) : b.View();
    Memory packed(CheckedMultiply(size, sizeof(float)));
    for (int64_t i = 0, count = CountIterations(matrices); i < count; ++i) {
      const auto offsets = OffsetsAt(matrices, i);
      gemm.Pack(source.data<float>() + offsets[1], packed.data<float>() + offsets[kOut]);
    }
    return packed;
  });
}

bool AllFinite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

class FloatProducts {
 public:
  FloatProducts(const BindContext& c, ProductPlan& plan, int64_t period)
      : gemm_(plan.matrix, ToPack(c, plan) != nullptr), period_(period) {
    if (const Tensor* b = ToPack(c, plan)) {
      packed_ = PackConstant(c, *b, gemm_, plan);
      if (gemm_.CanSkipZeros() && AllFinite(b->values<float>())) gemm_.SkipZeros();
    }
    batch_ = plan.batch;
    count_ = CountIterations(batch_);
    const GemmShape& m = plan.matrix;
    nanos_each_ = 40 + 0.022 * static_cast<double>(m.rows * RoundUp(m.columns, 8)) *
                           static_cast<double>(m.depth + 8);
  }

  void Run(Step& s, const void* a, const void* b, void* out, const Epilogue& epilogue) const {
    const auto* left = static_cast<const float*>(a);
    const auto* right = packed_ != nullptr ? packed_->data<float>() : static_cast<const float*>(b);
    const int64_t tasks = Tasks();
    const int64_t each = RoundUp(gemm_.scratch_size(), 16);
    float* scratch = each == 0 ? nullptr : s.Scratch<float>(each * (tasks > 1 ? ThreadLimit() : 1));
    if (count_ == 1) {
      const auto multiply = [&] {
        gemm_.Run(left, right, {static_cast<float*>(out), epilogue}, scratch);
      };
      const bool is_marginal = nanos_each_ > 1'000 && nanos_each_ < 8'000 && ThreadLimit() > 1;
      return is_marginal ? hand_off_.Run(multiply) : multiply();
    }
    const auto run = [&](int64_t task, int worker) {
      for (int64_t i = count_ * task / tasks, end = count_ * (task + 1) / tasks; i < end; ++i) {
        const auto [at_a, at_b, at_out] = OffsetsAt(batch_, i);
        const int64_t channel = period_ == 0 ? 0 : at_out % period_;
        gemm_.Run(left + at_a, right + at_b,
                  {static_cast<float*>(out) + at_out, epilogue.At(channel, at_out)},
                  scratch + worker * each);
      }
    };
    tasks > 1 ? ParallelTasks(tasks, run) : run(0, 0);
  }

 private:
  // The constant b, if it is to be packed once.
  static const Tensor* ToPack(const BindContext& c, const ProductPlan& plan) {
    const Tensor* b = c.constant(plan.inputs[1]);
    if (b == nullptr || b->dtype() != DType::kFloat) return nullptr;
    return plan.stand_ins[1] || Gemm::GainsFromPacking(plan.matrix) ? b : nullptr;
  }

  // Threads take whole products, unless there are too few large ones to share out evenly.
  int64_t Tasks() const {
    if (count_ == 1) return 1;
    const int64_t threads = ThreadLimit();
    if (threads == 1 || nanos_each_ * static_cast<double>(count_) < 8'000) return 1;
    if (nanos_each_ > 20'000 && count_ % threads != 0 && count_ < 8 * threads) return 1;
    return std::min(count_, 4 * threads);
  }

  Gemm gemm_;
  int64_t period_;
  std::shared_ptr<const Memory> packed_;
  Axes batch_;
  int64_t count_;
  double nanos_each_;
  mutable HandOff hand_off_;
};

void RunOtherProducts(const ProductPlan& plan, DType dtype, const void* a, const void* b, void* out,
                      int64_t out_size) {
  constexpr int64_t kRowsPerTask = 64;
  const AddProductFunction add_product = AddProductFor(dtype);
  const GemmShape& whole = plan.matrix;
  const int64_t blocks = DivideRoundingUp(whole.rows, kRowsPerTask);
  const double nanos = 0.3 * static_cast<double>(std::min(whole.rows, kRowsPerTask)) *
                       static_cast<double>(whole.columns * whole.depth);
  const size_t width = SizeOf(dtype);
  ClearElements(dtype, out, out_size);
  ParallelFor(CountIterations(plan.batch) * blocks, nanos, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const auto [at_a, at_b, at_out] = OffsetsAt(plan.batch, i / blocks);
      const int64_t row = i % blocks * kRowsPerTask;
      GemmShape part = whole;
      part.rows = std::min(kRowsPerTask, whole.rows - row);
      add_product(part, static_cast<const std::byte*>(a) + (at_a + row * part.a_row_stride) * width,
                  static_cast<const std::byte*>(b) + at_b * width,
                  static_cast<std::byte*>(out) + (at_out + row * part.out_row_stride) * width);
    }
  });
}

// The slower kernel, for other dtypes and for tensors that need stand-ins.
struct GeneralProduct {
  void operator()(Step& s) const {
    const DType dtype = s.output(0).dtype();
    std::array<Tensor, 2> operands;
    for (int i = 0; i < 2; ++i) {
      operands[i] = s.input(plan.inputs[i]).View();
      if (operands[i].dtype() != dtype)
        operands[i] = CallOp1("Cast", {operands[i]}, {{"DstT", dtype}});
      if (conjugate[plan.inputs[i]]) operands[i] = CallOp1("Conj", {operands[i]});
      if (const auto& stand_in = plan.stand_ins[i])
        operands[i] = Rearranged(operands[i], *stand_in);
    }
    tail.Run(s, [&](void* out, const Epilogue& epilogue) {
      const std::optional<StandIn>& stand_in = plan.stand_ins[kOut];
      Tensor result =
          stand_in ? Tensor(dtype, {stand_in->size}) : Tensor::Borrow(dtype, {size}, out);
      if (floats) {
        floats->Run(s, operands[0].data(), operands[1].data(), result.data(), epilogue);
      } else {
        RunOtherProducts(plan, dtype, operands[0].data(), operands[1].data(), result.data(),
                         result.size());
      }
      if (stand_in) Rearrange(dtype, stand_in->copy, result.data(), out, size);
    });
  }

  ProductPlan plan;
  std::optional<FloatProducts> floats;
  FusedTail tail;
  std::array<bool, 2> conjugate;
  int64_t size;
};

}  // namespace

Kernel BindProduct(const BindContext& c, std::vector<LoopAxis> axes, const Shape& product,
                   std::array<bool, 2> conjugate) {
  const DType dtype = c.output_dtype(0);
  const bool is_mixed = c.dtype(0) != dtype || c.dtype(1) != dtype;
  if (is_mixed && dtype != DType::kFloat) {
    Fail(Code::kUnimplemented, "multiplying ", c.dtype(0), " by ", c.dtype(1), " to get ", dtype,
         " is not supported");
  }
  AddProductFor(dtype);  // Rejects the dtype now rather than in the first run.
  FusedTail tail(c, product);
  const int64_t size = product.num_elements();
  if (c.shape(0).num_elements() == 0 || c.shape(1).num_elements() == 0) {
    tail.ApplySeparately();
    return [tail, dtype, size](Step& s) {
      tail.Run(s, [&](void* out, const Epilogue&) { ClearElements(dtype, out, size); });
    };
  }
  ProductPlan plan(std::move(axes), size);
  const int64_t period = tail.period();
  if (plan.stand_ins[kOut] || (period != 0 && (period % plan.matrix.columns != 0 ||
                                               plan.matrix.out_row_stride % period != 0))) {
    tail.ApplySeparately();
  }
  std::optional<FloatProducts> floats;
  if (dtype == DType::kFloat) floats.emplace(c, plan, period);
  if (floats && !is_mixed &&
      std::ranges::none_of(plan.stand_ins, &std::optional<StandIn>::has_value)) {
    return [floats = std::move(*floats), tail, inputs = plan.inputs](Step& s) {
      tail.Run(s, [&](void* out, const Epilogue& epilogue) {
        floats.Run(s, s.in(inputs[0]), s.in(inputs[1]), out, epilogue);
      });
    };
  }
  if (!Contains(kComplexes, dtype)) conjugate = {};
  return GeneralProduct{std::move(plan), std::move(floats), tail, conjugate, size};
}

}  // namespace tenon
