// Sparse optimizer steps on growing tables. Each op sums the gradients of repeated keys, counts
// the keys, gives rows to those that are admitted, and updates only these. On a hash table, the
// indices are the ids of rows instead.
#include <cstring>

#include "core/ops/embedding/tables.h"
#include "core/ops/state/handles.h"
#include "core/ops/state/rule_sweep.h"

namespace tenon {
namespace {

using embedding::EmbeddingVariable;

template <typename T>
struct AdamW : Adam<T> {
  static constexpr const char* kOption = "";
  AdamW(const T* scalars, bool /*option*/) : Adam<T>(scalars, false), decay(scalars[6]) {}
  void operator()(T grad, T& var, T& m, T& v) const {
    var -= var * decay;
    Adam<T>::operator()(grad, var, m, v);
  }
  T decay;
};

template <typename T>
struct AdamAsync : Adam<T> {
  static constexpr const char* kOption = "apply_sparse_rmsprop";
  AdamAsync(const T* scalars, bool as_rmsprop)
      : Adam<T>(scalars, false), plain_rate(scalars[2]), as_rmsprop(as_rmsprop) {}
  void operator()(T grad, T& var, T& m, T& v) const {
    if (!as_rmsprop) return Adam<T>::operator()(grad, var, m, v);
    v += (grad * grad - v) * (T(1) - this->beta2);
    m = m * this->beta1 + grad * plain_rate / std::sqrt(v + this->epsilon);
    var -= m;
  }
  T plain_rate;
  bool as_rmsprop;
};

// The kernel turns the global step into the number of whole periods that have passed.
template <typename T>
struct AdagradDecay : UpdateRule {
  static constexpr int kVariables = 3;
  AdagradDecay(const T* scalars, bool /*option*/)
      : rate(scalars[0]), decay(scalars[2]), baseline(scalars[3]), periods(scalars[4]) {}
  void operator()(T grad, T& var, T& accum, T& decayed) const {
    if (periods > decayed) {
      accum = std::max(accum * std::pow(decay, periods - decayed), baseline);
      decayed = periods;
    }
    accum += grad * grad;
    var -= grad * rate / std::sqrt(accum);
  }
  T rate, decay, baseline, periods;
};

template <typename T>
struct ProximalGradientDescent : UpdateRule {
  static constexpr int kVariables = 1;
  ProximalGradientDescent(const T* scalars, bool /*option*/)
      : rate(scalars[0]), l1(scalars[1]), l2(scalars[2]) {
    RequireRegularizers(l1, l2);
  }
  void operator()(T grad, T& var) const {
    const T moved = var - grad * rate;
    var = std::copysign(std::max(std::abs(moved) - rate * l1, T(0)), moved) / (1 + l2 * rate);
  }
  T rate, l1, l2;
};

template <typename T>
struct AdagradDa : UpdateRule {
  static constexpr int kVariables = 3;
  AdagradDa(const T* scalars, bool /*option*/)
      : rate(scalars[0]), l1(scalars[1]), l2(scalars[2]), steps(scalars[3]) {
    RequireRegularizers(l1, l2);
  }
  void operator()(T grad, T& var, T& sum, T& sum_of_squares) const {
    sum += grad;
    sum_of_squares += grad * grad;
    const T shrunk = std::copysign(std::max(std::abs(sum) - l1 * steps, T(0)), sum);
    var = -rate * shrunk / (l2 * steps * rate + std::sqrt(sum_of_squares));
  }
  T rate, l1, l2, steps;
};

// Where an op's inputs stand.
struct Arguments {
  explicit Arguments(const OpContext& c) {
    for (int i = 0; i < c.num_inputs(); ++i) {
      const std::string name = c.InputName(i);
      if (name == "grad") {
        grad = i;
      } else if (name == "indices") {
        indices = i;
      } else if (name == "counts") {
        counts = i;
      } else if (c.dtype(i) == DType::kResource && !name.starts_with("beta")) {
        ++num_tables;
      } else {
        // Only the rules that list the global step before the gradient compute with it.
        if (name != "global_step" || grad < 0) scalars.push_back(i);
        if (name == "global_step") step = i;
        if (name == "accum_decay_step") period = i;
      }
    }
  }

  int num_tables = 0;
  std::vector<int> scalars;
  int grad = -1;
  int indices = -1;
  int counts = -1;
  int step = -1;
  int period = -1;
};

void ApplyShape(ShapeContext& c) {
  const Arguments args(c);
  for (const int input : args.scalars) c.InputWithRank(input, 0);
  if (args.step >= 0) c.InputWithRank(args.step, 0);
  const Dim count = ShapeContext::Merge(c.InputWithRank(args.indices, 1)[0],
                                        c.InputWithMinRank(args.grad, 1).dim(0),
                                        "the numbers of indices and gradient rows");
  if (args.counts >= 0) {
    ShapeContext::Merge(count, c.InputWithRank(args.counts, 1)[0],
                        "the numbers of indices and counts");
  }
  ShapeContext::Merge(RowShapeOf(c, 0), c.Input(args.grad).Sub(1),
                      "the shapes of the table's rows and the gradient's");
}

template <typename T>
class ApplyKernel {
 public:
  ApplyKernel(const BindContext& c, RuleFunction rule, std::string_view option)
      : args_(c),
        rule_(rule),
        option_(!option.empty() && c.attrs().Has(option) && c.attrs().Bool(option)) {}

  void operator()(Step& s) {
    const EmbeddingVariable& table = TableAt(s, 0, kDTypeOf<T>);
    const std::vector<int> columns = Columns(s, table);
    const embedding::Keys keys = table.KeysOf(s.input(args_.indices));
    RequireRowPerKey(table, s.input(args_.indices), s.input(args_.grad), "the gradient");
    const int64_t step =
        args_.step < 0 ? embedding::Table::kNoVersion : s.input(args_.step).ToInt();
    ReadScalars(s, step);

    const embedding::UniqueKeys unique(keys);
    const std::vector<int64_t> counts = Count(s, unique);
    const int64_t width = table.row_shape().num_elements();
    T* sums = Sum(s, unique, width);
    const auto rule = [&](std::span<const int64_t> positions, std::span<std::byte* const> rows) {
      if (positions.empty()) return;
      // Closes the gaps that refused keys leave.
      T* grad = sums + positions[0] * width;
      for (int64_t j = 1; j < std::ssize(positions); ++j) {
        if (positions[j] == positions[0] + j) continue;
        std::copy_n(sums + positions[j] * width, width, grad + j * width);
      }
      Stretch stretch{{}, reinterpret_cast<std::byte*>(grad), std::ssize(positions) * width};
      std::ranges::copy(rows, stretch.variables.begin());
      rule_(stretch, reinterpret_cast<const std::byte*>(scalars_.data()), option_);
    };
    if (table.table().options().is_hash_table) {
      table.table().TrainIds(columns, unique.keys.numbers(), rule);
    } else {
      table.table().Train(columns, {unique.keys, counts, step}, rule);
    }
    AdvancePowers(s);
  }

 private:
  std::vector<int> Columns(const Step& s, const EmbeddingVariable& table) const {
    std::vector<int> columns = {table.column()};
    for (int i = 1; i < args_.num_tables; ++i) {
      const EmbeddingVariable& slot = TableAt(s, i, kDTypeOf<T>);
      Require(&slot.table() == &table.table() && slot.row_shape() == table.row_shape() &&
                  std::ranges::count(columns, slot.column()) == 0,
              "'", slot.name(), "' is not a further slot of '", table.name(),
              "' with rows of the same shape");
      columns.push_back(slot.column());
    }
    return columns;
  }

  void ReadScalars(const Step& s, int64_t step) {
    if (args_.period >= 0) {
      const int64_t period = s.input(args_.period).ToInt();
      Require(period > 0, "accum_decay_step must be positive, but is ", period);
      step /= period;
    }
    for (size_t i = 0; i < args_.scalars.size(); ++i) {
      const int input = args_.scalars[i];
      if (input == args_.step || input == args_.period) {
        scalars_[i] = static_cast<T>(step);
      } else if (s.input(input).dtype() == DType::kResource) {
        scalars_[i] = VariableAt(s, input, kDTypeOf<T>).Read().template scalar<T>();
      } else {
        scalars_[i] = *s.in<T>(input);
      }
    }
    rule_({}, reinterpret_cast<const std::byte*>(scalars_.data()), option_);
  }

  // AdamAsync keeps its powers of beta in variables, and moves them on itself.
  void AdvancePowers(const Step& s) const {
    for (int i = 0; i < 2 && i < std::ssize(args_.scalars); ++i) {
      const Tensor& power = s.input(args_.scalars[i]);
      if (power.dtype() != DType::kResource || option_) continue;
      power.object<Variable>().Update([&](Tensor& value) { *value.data<T>() *= scalars_[3 + i]; });
    }
  }

  std::vector<int64_t> Count(const Step& s, const embedding::UniqueKeys& unique) const {
    std::vector<int64_t> counts(unique.keys.size());
    for (size_t i = 0; i < unique.position.size(); ++i) {
      const int64_t count = args_.counts < 0 ? 1 : s.in<int64_t>(args_.counts)[i];
      Require(count >= 0, "counts[", i, "] = ", count, " is negative");
      counts[unique.position[i]] = CheckedAdd(counts[unique.position[i]], count);
    }
    return counts;
  }

  T* Sum(Step& s, const embedding::UniqueKeys& unique, int64_t width) const {
    T* sums = s.Scratch<T>(unique.keys.size() * width);
    const T* row = s.in<T>(args_.grad);
    int32_t seen = 0;
    for (const int32_t position : unique.position) {
      T* sum = sums + position * width;
      if (position == seen) {
        std::copy_n(row, width, sum);
        ++seen;
      } else {
        std::transform(row, row + width, sum, sum, std::plus<T>());
      }
      row += width;
    }
    return sums;
  }

  Arguments args_;
  RuleFunction rule_;
  bool option_;
  std::array<T, kMaxScalars> scalars_{};
};

template <template <typename> typename Rule>
constexpr OpSpec Apply(const char* signature, const char* attrs) {
  const auto cpu = [](const BindContext& c) {
    return Dispatch<kFloats>(c.attrs().Type("T"), [&]<typename T>() -> Kernel {
      return ApplyKernel<T>(c, RunRule<Rule, T>, Rule<T>::kOption);
    });
  };
  return {.signature = signature,
          .attrs = attrs,
          .shape = ApplyShape,
          .cpu = cpu,
          .effect = Effect::kWritesVariables};
}

#define TENON_ATTRS "T: numbertype; Tindices: {int32, int64, string}; use_locking: bool = false"
#define TENON_STEP_ATTRS TENON_ATTRS "; Tstep: {int32, int64}"
#define TENON_APPLY(rule, name, inputs, attrs) \
  Apply<rule>("KvResourceSparseApply" name "(var: resource, " inputs ") -> ()", attrs)
#define TENON_APPLY_AND_WITH_COUNTS(rule, name, inputs, attrs) \
  TENON_APPLY(rule, name, inputs, attrs),                      \
      TENON_APPLY(rule, name "WithCounts", inputs ", counts: int64", attrs)
#define TENON_GRADIENT "grad: T, indices: Tindices, global_step: Tstep"
#define TENON_ADAM(powers)                                                  \
  "m: resource, v: resource, beta1_power: " powers ", beta2_power: " powers \
  ", lr: T, beta1: T, beta2: T, epsilon: T, " TENON_GRADIENT
#define TENON_FTRL \
  "accum: resource, linear: resource, grad: T, indices: Tindices, lr: T, l1: T, l2: T, "
#define TENON_RMS_PROP \
  "ms: resource, mom: resource, lr: T, rho: T, momentum: T, epsilon: T, " TENON_GRADIENT

constexpr OpSpec kOps[] = {
    TENON_APPLY_AND_WITH_COUNTS(GradientDescent, "GradientDescent", "alpha: T, " TENON_GRADIENT,
                                TENON_STEP_ATTRS),
    TENON_APPLY_AND_WITH_COUNTS(Adagrad, "Adagrad", "accum: resource, lr: T, " TENON_GRADIENT,
                                TENON_STEP_ATTRS "; update_slots: bool = true"),
    TENON_APPLY(AdagradDecay, "AdagradDecay",
                "accum: resource, accum_decay_power: resource, lr: T, accum_decay_step: Tstep, "
                "accum_decay_rate: T, accum_baseline: T, global_step: Tstep, grad: T, indices: "
                "Tindices",
                TENON_STEP_ATTRS),
    TENON_APPLY_AND_WITH_COUNTS(Adam, "Adam", TENON_ADAM("T"),
                                TENON_STEP_ATTRS "; use_nesterov: bool = false"),
    TENON_APPLY_AND_WITH_COUNTS(AdamAsync, "AdamAsync", TENON_ADAM("resource"),
                                TENON_STEP_ATTRS "; apply_sparse_rmsprop: bool = false"),
    TENON_APPLY_AND_WITH_COUNTS(AdamW, "AdamW", TENON_ADAM("T") ", weight_decay: T",
                                TENON_STEP_ATTRS),
    TENON_APPLY(Ftrl, "Ftrl", TENON_FTRL "lr_power: T", TENON_ATTRS),
    TENON_APPLY(FtrlV2, "FtrlV2", TENON_FTRL "l2_shrinkage: T, lr_power: T", TENON_ATTRS),

    // DeepRec has none of the rest on embedding variables, and its Ftrl ops take no step.
    TENON_APPLY(FtrlV2, "FtrlV3", TENON_FTRL "l2_shrinkage: T, lr_power: T, global_step: Tstep",
                TENON_STEP_ATTRS),
    TENON_APPLY(Adagrad, "AdagradV2", "accum: resource, lr: T, epsilon: T, " TENON_GRADIENT,
                TENON_STEP_ATTRS "; update_slots: bool = true"),
    TENON_APPLY(Momentum, "Momentum", "accum: resource, lr: T, momentum: T, " TENON_GRADIENT,
                TENON_STEP_ATTRS "; use_nesterov: bool = false"),
    TENON_APPLY(KerasMomentum, "KerasMomentum",
                "accum: resource, lr: T, momentum: T, " TENON_GRADIENT,
                TENON_STEP_ATTRS "; use_nesterov: bool = false"),
    TENON_APPLY(RmsProp, "RMSProp", TENON_RMS_PROP, TENON_STEP_ATTRS),
    TENON_APPLY(CenteredRmsProp, "CenteredRMSProp", "mg: resource, " TENON_RMS_PROP,
                TENON_STEP_ATTRS),
    TENON_APPLY(
        Adadelta, "Adadelta",
        "accum: resource, accum_update: resource, lr: T, rho: T, epsilon: T, " TENON_GRADIENT,
        TENON_STEP_ATTRS),
    TENON_APPLY(ProximalGradientDescent, "ProximalGradientDescent",
                "alpha: T, l1: T, l2: T, " TENON_GRADIENT, TENON_STEP_ATTRS),
    TENON_APPLY(ProximalAdagrad, "ProximalAdagrad",
                "accum: resource, lr: T, l1: T, l2: T, " TENON_GRADIENT, TENON_STEP_ATTRS),
    TENON_APPLY(AdagradDa, "AdagradDA",
                "gradient_accumulator: resource, gradient_squared_accumulator: resource, lr: T, "
                "l1: T, l2: T, global_step: Tstep, grad: T, indices: Tindices",
                TENON_STEP_ATTRS),
};

}  // namespace

OpList TableOptimizerOps() { return kOps; }

}  // namespace tenon
