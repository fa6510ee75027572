// The Apply ops. Their inputs are the variables, then scalars, among which stands the gradient,
// followed by its indices if it is sparse.
#include <array>

#include "core/ops/state/handles.h"
#include "core/ops/state/rule_sweep.h"

namespace tenon {
namespace {

void Widen(DType dtype, const std::byte* from, int64_t count, float* to) {
  Dispatch<kHalves>(
      dtype, [&]<typename T>() { std::copy_n(reinterpret_cast<const T*>(from), count, to); });
}

void Narrow(DType dtype, const float* from, int64_t count, std::byte* to) {
  Dispatch<kHalves>(dtype, [&]<typename T>() {
    for (int64_t i = 0; i < count; ++i) reinterpret_cast<T*>(to)[i] = T(from[i]);
  });
}

// Where an op's inputs stand.
struct Arguments {
  explicit Arguments(const OpContext& c) : is_sparse(c.attrs().Has("Tindices")) {
    const auto is_rate_or_power = [](const std::string& name) {
      return name == "lr" || name == "alpha" || name == "beta1_power";
    };
    while (c.InputName(grad) != "grad" && c.InputName(grad) != "delta") ++grad;
    while (num_variables < grad && !is_rate_or_power(c.InputName(num_variables))) ++num_variables;
  }

  bool IsScalar(int input) const {
    return input >= num_variables && input != grad && (!is_sparse || input != grad + 1);
  }

  bool is_sparse;
  int num_variables = 0;
  int grad = 0;
};

void ApplyShape(ShapeContext& c) {
  const Arguments args(c);
  Shape shape = Shape::UnknownRank();
  for (int i = 0; i < c.num_inputs(); ++i) {
    if (args.IsScalar(i)) c.InputWithRank(i, 0);
    if (i >= args.num_variables) continue;
    shape = ShapeContext::Merge(shape, ShapeOfVariable(c, i, c.dtype(args.grad)),
                                "the shapes of the variable and its slots");
  }
  Shape grad = c.Input(args.grad);
  if (args.is_sparse) {
    ShapeContext::Merge(c.InputWithRank(args.grad + 1, 1)[0],
                        c.InputWithMinRank(args.grad, 1).dim(0),
                        "the numbers of indices and gradient rows");
    grad = Concat({kUnknownDim}, grad.Sub(1));
  }
  shape = ShapeContext::Merge(shape, grad, "the shapes of the variable and its gradient");
  if (c.num_outputs() > 0 && !c.at_run_time()) c.SetOutput(0, shape);
}

class ApplyKernel {
 public:
  ApplyKernel(const BindContext& c, RuleFunction rule, std::string_view option)
      : args_(c),
        dtype_(c.dtype(args_.grad)),
        rule_(rule),
        option_(!option.empty() && c.attrs().Bool(option)) {}

  void operator()(Step& s) {
    ReadScalars(s);
    std::array<Variable*, kMaxVariables> variables{};
    for (int i = 0; i < args_.num_variables; ++i) {
      variables[i] = &VariableToUpdate(s, i, dtype_, Code::kInternal);
    }
    const Tensor& grad = s.input(args_.grad);
    Variable::Update(
        std::span(variables.data(), args_.num_variables), [&](std::span<Tensor* const> values) {
          const Shape& shape = values[0]->shape();
          for (size_t i = 1; i < values.size(); ++i) {
            Require(values[i]->shape() == shape, "variable ", variables[0]->name(), " has shape ",
                    shape, ", but its slot ", variables[i]->name(), " has shape ",
                    values[i]->shape());
          }
          const int first_axis = args_.is_sparse ? 1 : 0;
          Require(
              shape.rank() == grad.rank() && shape.Sub(first_axis) == grad.shape().Sub(first_axis),
              "variable ", variables[0]->name(), " has shape ", shape,
              ", but the gradient has shape ", grad.shape());
          if (args_.is_sparse) {
            UpdateRows(values, grad, Indices(s.input(args_.grad + 1)));
          } else {
            ParallelFor(grad.size(), NanosPerElement(), [&](int64_t begin, int64_t end) {
              Update(values, begin, grad, begin, end - begin);
            });
          }
        });
    ForwardReference(s);
  }

 private:
  double NanosPerElement() const { return 0.3 * args_.num_variables; }

  void ReadScalars(const Step& s) {
    const bool widen = Contains(kHalves, dtype_);
    std::byte* to = scalars_.data();
    for (int i = 0; i < s.num_inputs(); ++i) {
      if (!args_.IsScalar(i)) continue;
      if (widen) {
        Widen(dtype_, s.in(i), 1, reinterpret_cast<float*>(to));
      } else {
        CopyElements(dtype_, to, s.in(i), 1);
      }
      to += widen ? sizeof(float) : SizeOf(dtype_);
    }
    if (args_.is_sparse) rule_({}, scalars_.data(), option_);
  }

  // Threads share out the variable's rows, so repeated indices are still applied in order.
  void UpdateRows(std::span<Tensor* const> values, const Tensor& grad,
                  const Indices& indices) const {
    const int64_t rows = values[0]->dim(0);
    for (int64_t i = 0; i < indices.size(); ++i) {
      Require(indices[i] >= 0 && indices[i] < rows, "indices[", i, "] = ", indices[i],
              " is not in [0, ", rows, ")");
    }
    if (grad.size() == 0) return;
    constexpr int kShares = 16;
    constexpr int64_t kAhead = 4;
    const int64_t width = grad.size() / indices.size();
    const int64_t row_bytes = width * SizeOf(dtype_);
    ParallelFor(kShares, NanosPerElement() * grad.size() / kShares,
                [&](int64_t begin, int64_t end) {
                  const auto is_mine = [&](int64_t i) {
                    const int64_t share = indices[i] / 4 % kShares;
                    return share >= begin && share < end;
                  };
                  for (int64_t i = 0; i < indices.size(); ++i) {
                    if (i + kAhead < indices.size() && is_mine(i + kAhead)) {
                      Prefetch(values, indices[i + kAhead] * row_bytes, row_bytes);
                    }
                    if (is_mine(i)) Update(values, indices[i] * width, grad, i * width, width);
                  }
                });
  }

  // The hardware takes over once a row is long.
  [[gnu::always_inline]] static void Prefetch(std::span<Tensor* const> values, int64_t offset,
                                              int64_t bytes) {
    for (Tensor* value : values) {
      for (int64_t i = 0; i < std::min<int64_t>(bytes, 256); i += 64) {
        __builtin_prefetch(value->data() + offset + i);
      }
    }
  }

  void Update(std::span<Tensor* const> values, int64_t first, const Tensor& grad,
              int64_t grad_first, int64_t count) const {
    const size_t size = SizeOf(dtype_);
    Stretch stretch{{}, grad.data() + grad_first * size, count};
    for (size_t i = 0; i < values.size(); ++i)
      stretch.variables[i] = values[i]->data() + first * size;
    if (Contains(kHalves, dtype_)) {
      UpdateAsFloats(stretch);
    } else {
      rule_(stretch, scalars_.data(), option_);
    }
  }

  void UpdateAsFloats(const Stretch& halves) const {
    constexpr int64_t kBlock = 256;
    float grad[kBlock];
    float values[kMaxVariables][kBlock];
    for (int64_t first = 0; first < halves.count; first += kBlock) {
      const size_t offset = first * SizeOf(dtype_);
      Stretch floats{
          {}, reinterpret_cast<std::byte*>(grad), std::min(kBlock, halves.count - first)};
      Widen(dtype_, halves.grad + offset, floats.count, grad);
      for (int i = 0; i < args_.num_variables; ++i) {
        Widen(dtype_, halves.variables[i] + offset, floats.count, values[i]);
        floats.variables[i] = reinterpret_cast<std::byte*>(values[i]);
      }
      rule_(floats, scalars_.data(), option_);
      for (int i = 0; i < args_.num_variables; ++i) {
        Narrow(dtype_, values[i], floats.count, halves.variables[i] + offset);
      }
    }
  }

  Arguments args_;
  DType dtype_;
  RuleFunction rule_;
  bool option_;
  // Those that the op lacks are zero.
  alignas(Complex128) std::array<std::byte, kMaxScalars * sizeof(Complex128)> scalars_{};
};

template <template <typename> typename Rule>
Kernel ApplyCpu(const BindContext& c) {
  const DType dtype = c.attrs().Type("T");
  const RuleFunction rule =
      Dispatch<Rule<float>::kTypes>(Contains(kHalves, dtype) ? DType::kFloat : dtype,
                                    []<typename T>() -> RuleFunction { return RunRule<Rule, T>; });
  return ApplyKernel(c, rule, Rule<float>::kOption);
}

template <template <typename> typename Rule>
constexpr OpSpec Apply(const char* signature, const char* attrs) {
  return {.signature = signature,
          .attrs = attrs,
          .shape = ApplyShape,
          .cpu = ApplyCpu<Rule>,
          .effect = Effect::kWritesVariables};
}

constexpr const char* kDenseAdagradAttrs =
    "T: numbertype; use_locking: bool = false; update_slots: bool = true";
constexpr const char* kDenseAttrs = "T: numbertype; use_locking: bool = false";
constexpr const char* kDenseFtrlAttrs =
    "T: numbertype; use_locking: bool = false; multiply_linear_by_lr: bool = false";
constexpr const char* kDenseNesterovAttrs =
    "T: numbertype; use_locking: bool = false; use_nesterov: bool = false";
constexpr const char* kSparseAdagradAttrs =
    "T: numbertype; Tindices: {int32, int64}; use_locking: bool = false; update_slots: bool = true";
constexpr const char* kSparseAttrs =
    "T: numbertype; Tindices: {int32, int64}; use_locking: bool = false";
constexpr const char* kSparseFtrlAttrs =
    "T: numbertype; Tindices: {int32, int64}; use_locking: bool = false; multiply_linear_by_lr: "
    "bool = false";
constexpr const char* kSparseNesterovAttrs =
    "T: numbertype; Tindices: {int32, int64}; use_locking: bool = false; use_nesterov: bool = "
    "false";

constexpr OpSpec kOps[] = {
    Apply<GradientDescent>("ApplyGradientDescent(var: Ref(T), alpha: T, delta: T) -> (out: Ref(T))",
                           kDenseAttrs),
    Apply<GradientDescent>("ResourceApplyGradientDescent(var: resource, alpha: T, delta: T) -> ()",
                           kDenseAttrs),
    Apply<Momentum>(
        "ApplyMomentum(var: Ref(T), accum: Ref(T), lr: T, grad: T, momentum: T) -> (out: Ref(T))",
        kDenseNesterovAttrs),
    Apply<Momentum>(
        "ResourceApplyMomentum(var: resource, accum: resource, lr: T, grad: T, momentum: T) -> ()",
        kDenseNesterovAttrs),
    Apply<Momentum>("SparseApplyMomentum(var: Ref(T), accum: Ref(T), lr: T, grad: T, indices: "
                    "Tindices, momentum: T) -> (out: Ref(T))",
                    kSparseNesterovAttrs),
    Apply<Momentum>("ResourceSparseApplyMomentum(var: resource, accum: resource, lr: T, grad: T, "
                    "indices: Tindices, momentum: T) -> ()",
                    kSparseNesterovAttrs),
    Apply<KerasMomentum>("ResourceApplyKerasMomentum(var: resource, accum: resource, lr: T, grad: "
                         "T, momentum: T) -> ()",
                         kDenseNesterovAttrs),
    Apply<KerasMomentum>("ResourceSparseApplyKerasMomentum(var: resource, accum: resource, lr: T, "
                         "grad: T, indices: Tindices, momentum: T) -> ()",
                         kSparseNesterovAttrs),
    Apply<Adagrad>("ApplyAdagrad(var: Ref(T), accum: Ref(T), lr: T, grad: T) -> (out: Ref(T))",
                   kDenseAdagradAttrs),
    Apply<Adagrad>("ResourceApplyAdagrad(var: resource, accum: resource, lr: T, grad: T) -> ()",
                   kDenseAdagradAttrs),
    Apply<Adagrad>("SparseApplyAdagrad(var: Ref(T), accum: Ref(T), lr: T, grad: T, indices: "
                   "Tindices) -> (out: Ref(T))",
                   kSparseAdagradAttrs),
    Apply<Adagrad>("ResourceSparseApplyAdagrad(var: resource, accum: resource, lr: T, grad: T, "
                   "indices: Tindices) -> ()",
                   kSparseAdagradAttrs),
    Apply<Adagrad>(
        "ApplyAdagradV2(var: Ref(T), accum: Ref(T), lr: T, epsilon: T, grad: T) -> (out: Ref(T))",
        kDenseAdagradAttrs),
    Apply<Adagrad>(
        "ResourceApplyAdagradV2(var: resource, accum: resource, lr: T, epsilon: T, grad: T) -> ()",
        kDenseAdagradAttrs),
    Apply<Adagrad>("SparseApplyAdagradV2(var: Ref(T), accum: Ref(T), lr: T, epsilon: T, grad: T, "
                   "indices: Tindices) -> (out: Ref(T))",
                   kSparseAdagradAttrs),
    Apply<Adagrad>("ResourceSparseApplyAdagradV2(var: resource, accum: resource, lr: T, epsilon: "
                   "T, grad: T, indices: Tindices) -> ()",
                   kSparseAdagradAttrs),
    Apply<Adadelta>("ApplyAdadelta(var: Ref(T), accum: Ref(T), accum_update: Ref(T), lr: T, rho: "
                    "T, epsilon: T, grad: T) -> (out: Ref(T))",
                    kDenseAttrs),
    Apply<Adadelta>("ResourceApplyAdadelta(var: resource, accum: resource, accum_update: resource, "
                    "lr: T, rho: T, epsilon: T, grad: T) -> ()",
                    kDenseAttrs),
    Apply<Adadelta>("SparseApplyAdadelta(var: Ref(T), accum: Ref(T), accum_update: Ref(T), lr: T, "
                    "rho: T, epsilon: T, grad: T, indices: Tindices) -> (out: Ref(T))",
                    kSparseAttrs),
    Apply<Adadelta>("ResourceSparseApplyAdadelta(var: resource, accum: resource, accum_update: "
                    "resource, lr: T, rho: T, epsilon: T, grad: T, indices: Tindices) -> ()",
                    kSparseAttrs),
    Apply<RmsProp>("ApplyRMSProp(var: Ref(T), ms: Ref(T), mom: Ref(T), lr: T, rho: T, momentum: T, "
                   "epsilon: T, grad: T) -> (out: Ref(T))",
                   kDenseAttrs),
    Apply<RmsProp>("ResourceApplyRMSProp(var: resource, ms: resource, mom: resource, lr: T, rho: "
                   "T, momentum: T, epsilon: T, grad: T) -> ()",
                   kDenseAttrs),
    Apply<RmsProp>("SparseApplyRMSProp(var: Ref(T), ms: Ref(T), mom: Ref(T), lr: T, rho: T, "
                   "momentum: T, epsilon: T, grad: T, indices: Tindices) -> (out: Ref(T))",
                   kSparseAttrs),
    Apply<RmsProp>("ResourceSparseApplyRMSProp(var: resource, ms: resource, mom: resource, lr: T, "
                   "rho: T, momentum: T, epsilon: T, grad: T, indices: Tindices) -> ()",
                   kSparseAttrs),
    Apply<CenteredRmsProp>("ApplyCenteredRMSProp(var: Ref(T), mg: Ref(T), ms: Ref(T), mom: Ref(T), "
                           "lr: T, rho: T, momentum: T, epsilon: T, grad: T) -> (out: Ref(T))",
                           kDenseAttrs),
    Apply<CenteredRmsProp>(
        "ResourceApplyCenteredRMSProp(var: resource, mg: resource, ms: resource, mom: resource, "
        "lr: T, rho: T, momentum: T, epsilon: T, grad: T) -> ()",
        kDenseAttrs),
    Apply<CenteredRmsProp>(
        "SparseApplyCenteredRMSProp(var: Ref(T), mg: Ref(T), ms: Ref(T), mom: Ref(T), lr: T, rho: "
        "T, momentum: T, epsilon: T, grad: T, indices: Tindices) -> (out: Ref(T))",
        kSparseAttrs),
    Apply<CenteredRmsProp>(
        "ResourceSparseApplyCenteredRMSProp(var: resource, mg: resource, ms: resource, mom: "
        "resource, lr: T, rho: T, momentum: T, epsilon: T, grad: T, indices: Tindices) -> ()",
        kSparseAttrs),
    Apply<Adam>("ApplyAdam(var: Ref(T), m: Ref(T), v: Ref(T), beta1_power: T, beta2_power: T, lr: "
                "T, beta1: T, beta2: T, epsilon: T, grad: T) -> (out: Ref(T))",
                kDenseNesterovAttrs),
    Apply<Adam>("ResourceApplyAdam(var: resource, m: resource, v: resource, beta1_power: T, "
                "beta2_power: T, lr: T, beta1: T, beta2: T, epsilon: T, grad: T) -> ()",
                kDenseNesterovAttrs),
    Apply<AmsGrad>(
        "ResourceApplyAdamWithAmsgrad(var: resource, m: resource, v: resource, vhat: resource, "
        "beta1_power: T, beta2_power: T, lr: T, beta1: T, beta2: T, epsilon: T, grad: T) -> ()",
        kDenseAttrs),
    Apply<AdaMax>("ApplyAdaMax(var: Ref(T), m: Ref(T), v: Ref(T), beta1_power: T, lr: T, beta1: T, "
                  "beta2: T, epsilon: T, grad: T) -> (out: Ref(T))",
                  kDenseAttrs),
    Apply<AdaMax>("ResourceApplyAdaMax(var: resource, m: resource, v: resource, beta1_power: T, "
                  "lr: T, beta1: T, beta2: T, epsilon: T, grad: T) -> ()",
                  kDenseAttrs),
    Apply<ProximalAdagrad>("ApplyProximalAdagrad(var: Ref(T), accum: Ref(T), lr: T, l1: T, l2: T, "
                           "grad: T) -> (out: Ref(T))",
                           kDenseAttrs),
    Apply<ProximalAdagrad>("ResourceApplyProximalAdagrad(var: resource, accum: resource, lr: T, "
                           "l1: T, l2: T, grad: T) -> ()",
                           kDenseAttrs),
    Apply<ProximalAdagrad>("SparseApplyProximalAdagrad(var: Ref(T), accum: Ref(T), lr: T, l1: T, "
                           "l2: T, grad: T, indices: Tindices) -> (out: Ref(T))",
                           kSparseAttrs),
    Apply<ProximalAdagrad>("ResourceSparseApplyProximalAdagrad(var: resource, accum: resource, lr: "
                           "T, l1: T, l2: T, grad: T, indices: Tindices) -> ()",
                           kSparseAttrs),
    Apply<Ftrl>("ApplyFtrl(var: Ref(T), accum: Ref(T), linear: Ref(T), grad: T, lr: T, l1: T, l2: "
                "T, lr_power: T) -> (out: Ref(T))",
                kDenseFtrlAttrs),
    Apply<Ftrl>("ResourceApplyFtrl(var: resource, accum: resource, linear: resource, grad: T, lr: "
                "T, l1: T, l2: T, lr_power: T) -> ()",
                kDenseFtrlAttrs),
    Apply<Ftrl>("SparseApplyFtrl(var: Ref(T), accum: Ref(T), linear: Ref(T), grad: T, indices: "
                "Tindices, lr: T, l1: T, l2: T, lr_power: T) -> (out: Ref(T))",
                kSparseFtrlAttrs),
    Apply<Ftrl>("ResourceSparseApplyFtrl(var: resource, accum: resource, linear: resource, grad: "
                "T, indices: Tindices, lr: T, l1: T, l2: T, lr_power: T) -> ()",
                kSparseFtrlAttrs),
    Apply<FtrlV2>("ApplyFtrlV2(var: Ref(T), accum: Ref(T), linear: Ref(T), grad: T, lr: T, l1: T, "
                  "l2: T, l2_shrinkage: T, lr_power: T) -> (out: Ref(T))",
                  kDenseFtrlAttrs),
    Apply<FtrlV2>("ResourceApplyFtrlV2(var: resource, accum: resource, linear: resource, grad: T, "
                  "lr: T, l1: T, l2: T, l2_shrinkage: T, lr_power: T) -> ()",
                  kDenseFtrlAttrs),
    Apply<FtrlV2>("SparseApplyFtrlV2(var: Ref(T), accum: Ref(T), linear: Ref(T), grad: T, indices: "
                  "Tindices, lr: T, l1: T, l2: T, l2_shrinkage: T, lr_power: T) -> (out: Ref(T))",
                  kSparseFtrlAttrs),
    Apply<FtrlV2>(
        "ResourceSparseApplyFtrlV2(var: resource, accum: resource, linear: resource, grad: T, "
        "indices: Tindices, lr: T, l1: T, l2: T, l2_shrinkage: T, lr_power: T) -> ()",
        kSparseFtrlAttrs),
};

}  // namespace

OpList OptimizerOps() { return kOps; }

}  // namespace tenon
