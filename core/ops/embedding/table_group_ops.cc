// One optimizer's steps on several growing tables, side by side. FuseTableUpdates makes this op.
#include <map>

#include "core/graph/bind.h"
#include "core/graph/graph.h"
#include "core/graph/op_def.h"
#include "core/ops/builtin.h"
#include "core/ops/embedding/tables.h"

namespace tenon {
namespace {

constexpr double kNanosPerElement = 4;

class UpdateTables {
 public:
  explicit UpdateTables(const BindContext& c)
      : names_(c.attrs().Strings("names")), slots_(c.num_inputs()), resources_(c.resources()) {
    const FunctionName& step = c.attrs().Function("step");
    Require(step.name.starts_with("KvResourceSparseApply") && c.num_inputs() % names_.size() == 0,
            "each of the ", names_.size(), " steps must be an optimizer's, with its inputs");
    inputs_each_ = c.num_inputs() / std::ssize(names_);
    std::vector<DType> dtypes;
    for (int i = 0; i < c.num_inputs(); ++i) {
      if (i < inputs_each_) dtypes.push_back(c.dtype(i));
      Require(c.dtype(i) == dtypes[i % inputs_each_], "the steps' inputs differ in dtype");
      slots_[i].SetLayout(c.dtype(i), c.shape(i));
      inputs_.push_back({&slots_[i], false});
      nanos_ += kNanosPerElement * static_cast<double>(c.shape(i).num_elements());
    }
    op_ = MakeTypedOp(BuiltinOps().Get(step.name), step.attrs, dtypes);
    kernels_.resize(names_.size());
  }

  void operator()(Step& s) {
    for (int i = 0; i < s.num_inputs(); ++i) slots_[i].tensor.BorrowData(s.in(i));
    // Steps on one table keep their order.
    std::map<const embedding::Table*, size_t> numbers;
    std::vector<std::vector<size_t>> steps_by_table;
    for (size_t i = 0; i < names_.size(); ++i) {
      WithName(i, [&] {
        if (!kernels_[i]) Bind(i);
        const embedding::Table& table = TableAt(s, static_cast<int>(i * inputs_each_)).table();
        const auto [entry, is_new] = numbers.emplace(&table, numbers.size());
        if (is_new) steps_by_table.emplace_back();
        steps_by_table[entry->second].push_back(i);
      });
    }
    scratch_.resize(ThreadLimit());
    const auto update = [&](int64_t table, int worker) {
      for (const size_t i : steps_by_table[table]) {
        Step step(*op_, &inputs_[i * inputs_each_], nullptr, scratch_[worker], s.call());
        WithName(i, [&] { kernels_[i].Run(step); });
      }
    };
    const int64_t tables = std::ssize(steps_by_table);
    if (nanos_ > 20'000) return ParallelTasks(tables, update);
    for (int64_t table = 0; table < tables; ++table) update(table, 0);
  }

 private:
  void Bind(size_t i) {
    std::vector<const Tensor*> inputs;
    for (const Slot& slot : std::span(slots_).subspan(i * inputs_each_, inputs_each_)) {
      inputs.push_back(&slot.tensor);
    }
    kernels_[i] = Binder().Bind(*op_, {names_[i], resources_}, inputs);
  }

  void WithName(size_t i, FunctionRef<void()> work) const {
    try {
      work();
    } catch (Error& error) {
      error.AddContext(Describe(names_[i], *op_));
      throw;
    }
  }

  std::span<const std::string> names_;
  std::vector<Slot> slots_;
  Resources& resources_;
  size_t inputs_each_;
  double nanos_ = 0;
  std::vector<Step::Input> inputs_;
  std::shared_ptr<const TypedOp> op_;
  std::vector<Kernel> kernels_;
  std::vector<Memory> scratch_;  // For each worker.
};

constexpr OpSpec kOps[] = {
    {.signature = "_UpdateTables(inputs: Tin) -> ()",
     .attrs = "Tin: list(type) >= 1; step: func; names: list(string) >= 1",
     .shape = UnknownOutputs,
     .cpu = [](const BindContext& c) -> Kernel { return UpdateTables(c); },
     .effect = Effect::kOther},
};

}  // namespace

OpList TableGroupOps() { return kOps; }

}  // namespace tenon
