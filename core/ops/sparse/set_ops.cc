// Sets lie along the last dimension of a dense or a sparse tensor.
#include "core/ops/sparse/sparse_tensor.h"
#include "core/ops/text/strings.h"

namespace tenon {
namespace {

// An integer or a string; the other half stays zero or empty.
struct Member {
  friend auto operator<=>(const Member& a, const Member& b) = default;

  int64_t number;
  std::string_view text;
};

// Reads the sets of a tensor in order. Each is named by its offset in the other dimensions.
class SetReader {
 public:
  static constexpr int64_t kNoMoreSets = INT64_MAX;

  SetReader(const Step& s, int input, bool is_sparse, bool validate)
      : values_(s.input(is_sparse ? input + 1 : input)) {
    if (is_sparse) {
      sparse_.emplace(s, SparsePorts{input});
      validate ? sparse_->CheckOrder() : sparse_->CheckBounds();
      entries_ = sparse_->SortedEntries();
    }
    const Coordinates dims = is_sparse ? sparse_->dims() : values_.shape().dims();
    Require(dims.size() >= 2, "sets need a tensor of rank 2 or more, but its shape is ", dims);
    outer_ = ToDenseShape(dims.first(dims.size() - 1));
    width_ = dims.back();
    if (values_.dtype() != DType::kString) numbers_ = values_.ToInts();
  }

  const Shape& outer_shape() const { return outer_; }

  // The next set that has members.
  int64_t NextSet() const {
    if (next_ == values_.size()) return kNoMoreSets;
    if (!sparse_) return next_ / width_;
    return DenseOffset(sparse_->index(entries_[next_]), outer_.dims(), next_);
  }

  // The distinct members of `set`, in order. It must not lie beyond NextSet().
  const std::vector<Member>& Read(int64_t set) {
    members_.clear();
    for (; NextSet() == set; ++next_) {
      const int64_t entry = sparse_ ? entries_[next_] : next_;
      members_.push_back(numbers_.empty() ? Member{0, values_.data<TString>()[entry]}
                                          : Member{numbers_[entry], {}});
    }
    std::sort(members_.begin(), members_.end());
    members_.erase(std::unique(members_.begin(), members_.end()), members_.end());
    return members_;
  }

 private:
  const Tensor& values_;
  std::optional<SparseTensor> sparse_;
  std::vector<int64_t> entries_;
  std::vector<int64_t> numbers_;
  std::vector<Member> members_;
  Shape outer_;
  int64_t width_ = 0;
  int64_t next_ = 0;
};

// Which members an operation keeps.
struct SetOperation {
  std::string_view name;
  bool only_in_first;
  bool in_both;
  bool only_in_second;
};

SetOperation FindOperation(std::string name) {
  constexpr SetOperation kOperations[] = {{"a-b", true, false, false},
                                          {"b-a", false, false, true},
                                          {"intersection", false, true, false},
                                          {"union", true, true, true}};
  for (char& c : name) c = ToLower(c);
  for (const SetOperation& operation : kOperations) {
    if (operation.name == name) return operation;
  }
  Fail(Code::kInvalidArgument, "set_operation must be a-b, b-a, intersection or union, but is ",
       Quoted{name});
}

void Combine(SetOperation operation, std::span<const Member> a, std::span<const Member> b,
             std::vector<Member>& out) {
  while (!a.empty() || !b.empty()) {
    const bool in_first = b.empty() || (!a.empty() && a[0] <= b[0]);
    const bool in_second = a.empty() || (!b.empty() && b[0] <= a[0]);
    if (in_first && in_second ? operation.in_both
                              : (in_first ? operation.only_in_first : operation.only_in_second)) {
      out.push_back(in_first ? a[0] : b[0]);
    }
    if (in_first) a = a.subspan(1);
    if (in_second) b = b.subspan(1);
  }
}

// `sets` has the set of each member, in order.
void WriteSets(Step& s, const Shape& outer, const std::vector<int64_t>& sets,
               const std::vector<Member>& members) {
  const int64_t count = std::ssize(members);
  const int rank = outer.rank() + 1;
  auto* index = s.Allocate(0, {count, rank}).data<int64_t>();
  int64_t widest = 0;
  for (int64_t i = 0, column = 0; i < count; ++i, index += rank) {
    column = i > 0 && sets[i] == sets[i - 1] ? column + 1 : 0;
    widest = std::max(widest, column + 1);
    *WriteCoordinates(sets[i], outer.dims(), index) = column;
  }
  Tensor& values = s.Allocate(1, {count});
  const size_t bytes = SizeOf(values.dtype());
  for (int64_t i = 0; i < count; ++i) {
    if (values.dtype() == DType::kString) {
      SetText(values.data<TString>()[i], members[i].text);
    } else {
      std::memcpy(values.data() + i * bytes, &members[i].number, bytes);  // Little-endian.
    }
  }
  *std::ranges::copy(outer, s.Allocate(2, {rank}).data<int64_t>()).out = widest;
}

// A dense operand is one input and a sparse one is three. If only one is sparse, it is the second.
struct Operands {
  explicit Operands(int inputs)
      : first_is_sparse(inputs == 6), second_is_sparse(inputs > 2), second(inputs == 6 ? 3 : 1) {}

  bool first_is_sparse;
  bool second_is_sparse;
  int second;
};

void SetOperationShape(ShapeContext& c) {
  const Operands operands(c.num_inputs());
  const auto rank_of = [&](int input, bool is_sparse) -> Dim {
    if (!is_sparse) return c.InputWithMinRank(input, 2).rank();
    CheckSparseInput(c, {input});
    return c.Input(input + 2).dim(0);
  };
  const Dim rank = c.Merge(rank_of(0, operands.first_is_sparse),
                           rank_of(operands.second, operands.second_is_sparse), "the sets' ranks");
  SetSparseOutput(c, {kUnknownDim, rank});
}

Kernel SetOperationCpu(const BindContext& c) {
  return [operation = FindOperation(c.attrs().String("set_operation")),
          validate = c.attrs().Bool("validate_indices")](Step& s) {
    const Operands operands(s.num_inputs());
    SetReader a(s, 0, operands.first_is_sparse, validate);
    SetReader b(s, operands.second, operands.second_is_sparse, validate);
    ShapeContext::Merge(a.outer_shape(), b.outer_shape(), "the dimensions before the sets' own");
    std::vector<int64_t> sets;
    std::vector<Member> members;
    for (int64_t set = 0; (set = std::min(a.NextSet(), b.NextSet())) != SetReader::kNoMoreSets;) {
      Combine(operation, a.Read(set), b.Read(set), members);
      sets.resize(members.size(), set);
    }
    WriteSets(s, a.outer_shape(), sets, members);
  };
}

Kernel SetSizeCpu(const BindContext& c) {
  return [validate = c.attrs().Bool("validate_indices")](Step& s) {
    SetReader reader(s, 0, /*is_sparse=*/true, validate);
    const std::span<int32_t> sizes = s.Allocate(0, reader.outer_shape()).values<int32_t>();
    for (int64_t set = 0; set < std::ssize(sizes); ++set) {
      sizes[set] = static_cast<int32_t>(reader.Read(set).size());
    }
  };
}

constexpr char kSetAttrs[] =
    "set_operation: string; validate_indices: bool = true; "
    "T: {int8, int16, int32, int64, uint8, uint16, string}";

constexpr OpSpec kOps[] = {
    {.signature = "DenseToDenseSetOperation(set1: T, set2: T) -> "
                  "(result_indices: int64, result_values: T, result_shape: int64)",
     .attrs = kSetAttrs,
     .shape = SetOperationShape,
     .cpu = SetOperationCpu},
    {.signature = "DenseToSparseSetOperation(set1: T, set2_indices: int64, set2_values: T, "
                  "set2_shape: int64) -> "
                  "(result_indices: int64, result_values: T, result_shape: int64)",
     .attrs = kSetAttrs,
     .shape = SetOperationShape,
     .cpu = SetOperationCpu},
    {.signature = "SparseToSparseSetOperation(set1_indices: int64, set1_values: T, "
                  "set1_shape: int64, set2_indices: int64, set2_values: T, set2_shape: int64) -> "
                  "(result_indices: int64, result_values: T, result_shape: int64)",
     .attrs = kSetAttrs,
     .shape = SetOperationShape,
     .cpu = SetOperationCpu},
    {.signature = "SetSize(set_indices: int64, set_values: T, set_shape: int64) -> (size: int32)",
     .attrs = "validate_indices: bool = true; "
              "T: {int8, int16, int32, int64, uint8, uint16, string}",
     .shape = [](ShapeContext& c) { CheckSparseInput(c); },
     .cpu = SetSizeCpu},
};

}  // namespace

OpList SetOps() { return kOps; }

}  // namespace tenon
